// The action cache must change nothing that can be seen. Three engines get the same random bursts:
// one without the cache, and one with each width of vector.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"

namespace flowshift::test::action_cache {
namespace {

constexpr std::uint8_t kInside = 0;
constexpr std::uint8_t kOutside = 1;
constexpr std::size_t kFlagsInTcp = 13;

const FunctionConfig kFirewall{"firewall", R"({"default": "deny", "rules": [
    {"allow": "src net 10.0.0.0/8 or src net 2001:db8:1::/48 or dst host 203.0.113.9"}]})"};
const FunctionConfig kStrict{"firewall", R"({"default": "allow", "strict": true})"};
const FunctionConfig kNat{"nat",
                          R"({"inside": "10.0.0.0/8", "addresses": ["203.0.113.1", "203.0.113.9"],
    "static": [{"inside": "10.0.0.9", "outside": "203.0.113.9"}]})"};
const FunctionConfig kBalancer{
    "loadbalancer", R"({"address": "198.51.100.1:80", "backends": ["192.0.2.1", "192.0.2.2:81"]})"};
const FunctionConfig kBalancer6{
    "loadbalancer",
    R"({"address": "2001:db8:2::1", "backends": ["2001:db8:3::1", "2001:db8:3::2"]})"};
const FunctionConfig kMonitor{"monitor"};

template <typename T>
T one_of(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

struct Sender {
  Datagram datagram;
  std::uint8_t port = kInside;

  bool is_ipv6() const { return datagram.source.find(':') != std::string::npos; }
  std::size_t ip_at() const { return 12 + std::max<std::size_t>(datagram.link.size(), 2); }
  std::size_t transport_at() const { return ip_at() + (is_ipv6() ? 40 : 20); }

  // The one that answers this one's packet, which has left as `frame`.
  Sender answering(const Bytes& frame) const {
    const auto address = [&](std::size_t back) {
      std::array<char, INET6_ADDRSTRLEN> text{};
      const std::uint8_t* bytes = &frame[transport_at() - back * (is_ipv6() ? 16 : 4)];
      return std::string(
          inet_ntop(is_ipv6() ? AF_INET6 : AF_INET, bytes, text.data(), text.size()));
    };
    const auto port_at = [&](std::size_t at) {
      return static_cast<std::uint16_t>(frame[transport_at() + at] * 256 +
                                        frame[transport_at() + at + 1]);
    };
    return {.datagram = {.source = address(1),
                         .destination = address(2),
                         .source_port = port_at(2),
                         .destination_port = port_at(0),
                         .protocol = datagram.protocol,
                         .link = datagram.link},
            .port = port == kInside ? kOutside : kInside};
  }
};

Sender random_client(Random& random) {
  Datagram datagram{.source_port = static_cast<std::uint16_t>(5000 + random.below(4)),
                    .protocol = one_of(random, {kTcp, kUdp})};
  const bool is_ipv6 = random.chance(0.3);
  if (is_ipv6) {
    datagram.source = "2001:db8:1::7";
    datagram.destination = one_of(random, {"2001:db8:2::1", "2001:db8:2::2", "2001:db8:3::1"});
  } else {
    datagram.source = one_of(random, {"10.0.0.1", "10.0.0.2", "10.0.0.9", "172.16.0.1"});
    datagram.destination = one_of(
        random, {"198.51.100.1", "198.51.100.1", "198.51.100.2", "192.0.2.1", "203.0.113.9"});
  }
  if (random.chance(0.3)) {
    datagram.link = words({0x8100, 5 + random.below(4), is_ipv6 ? 0x86ddU : 0x0800U});
  }
  return {.datagram = datagram, .port = random.chance(0.1) ? kOutside : kInside};
}

// A packet that the fast path must leave alone, or must treat with special care.
Bytes odd_frame(Sender sender, Random& random) {
  Bytes frame = sender.datagram.frame();
  const bool is_tcp = sender.datagram.protocol == kTcp;
  const std::size_t checksum_at = sender.transport_at() + (is_tcp ? 16 : 6);
  switch (random.below(8)) {
    case 0:
      return with_word(frame, checksum_at, one_of(random, {0, 0xffff}));
    case 1:
      return with_word(frame, sender.ip_at() + 10, one_of(random, {0, 0xffff}));
    case 2:
      return first(frame, random.below(frame.size()));
    case 3:
      frame[random.below(frame.size())] ^= 1U << random.below(8);
      return frame;
    case 4:
      sender.datagram.fragment = one_of(random, {0x2000, 0x0002});
      return sender.datagram.frame();
    case 5:
      return with_word(frame, sender.ip_at() + (sender.is_ipv6() ? 4 : 2), random.below(48));
    default:
      frame[sender.transport_at() + kFlagsInTcp] =
          one_of(random, {0x02, 0x12, 0x11, 0x04, 0x18, 0x00});
      return frame;
  }
}

// All that a user could learn of the flows, in the order of their shards.
std::vector<std::string> flows_in(const Rig& rig) {
  const SharedState& shared = rig.shared_state();
  shared.revoke_all_actions();
  std::vector<std::string> flows;
  for (std::size_t shard = 0; shard < shared.config.shards; ++shard) {
    shared.shard(shard).table.for_each([&](Flow& flow) {
      flows.push_back(testing::PrintToString(std::tuple(std::uint64_t{flow.id}, flow.last_seen,
                                                        flow.last_sequence,
                                                        shared.chains[flow.chain].describe(flow))));
    });
  }
  return flows;
}

class Comparison {
 public:
  Comparison(const std::vector<FunctionConfig>& functions, std::uint64_t seed) : random_(seed) {
    Config config = config_of(functions, 1, one_of(random_, {1, 16, 128}));
    config.chains.insert(config.chains.begin(),
                         {.name = "other", .match = "src port 5003", .functions = {kMonitor}});
    config.priority_match = "port 5001";
    config.toeplitz_shards = random_.chance(0.3);
    config.address_spaces = {{.vlans = {"5", "6"}}, {.vlans = {"100.1", "7"}}};
    if (seed % 2 == 0) config.ports = {{.name = "lan"}, {.name = "wan"}};
    for (const auto& [has_cache, is_wide] :
         {std::pair(false, false), {true, false}, {true, true}}) {
      config.allows_action_cache = has_cache;
      config.allows_wide_vectors = is_wide;
      rigs_.emplace_back(config);
    }
    for (int i = 0; i < 24; ++i) senders_.push_back(random_client(random_));
    senders_.resize(2 * senders_.size(), senders_.front());
  }

  void run() {
    for (int step = 0; step < 400 && !testing::Test::HasFailure(); ++step) {
      send_burst();
      if (random_.chance(0.03)) pause(random_.below(one_of(random_, {kMinute, 10 * kMinute})));
      if (random_.chance(0.03)) change_a_backend();
      if (random_.chance(0.01) || step == 399)
        compare([](const Rig& rig) { return flows_in(rig); });
      compare([](const Rig& rig) { return rig.shared_state().counter_totals(); });
    }
    for (const auto counter : {&CoreStats::bytes_out, &CoreStats::reordered, &CoreStats::flows}) {
      compare([&](const Rig& rig) { return std::vector{rig.total(counter)}; });
    }
    compare([](const Rig& rig) {
      std::vector<std::uint64_t> by_class;
      for (const Histogram& each : rig.shared_state().core_context(0).stats.latencies) {
        by_class.push_back(each.count(0));
      }
      return by_class;
    });
    EXPECT_EQ(rigs_[0].total(&CoreStats::cached), 0);
    EXPECT_GT(rigs_[1].total(&CoreStats::cached), 1000);
    EXPECT_EQ(rigs_[2].total(&CoreStats::cached), rigs_[1].total(&CoreStats::cached));
  }

 private:
  void compare(auto observe) const {
    const std::vector without_cache = observe(rigs_[0]);
    EXPECT_THAT(observe(rigs_[1]), testing::ContainerEq(without_cache));
    EXPECT_THAT(observe(rigs_[2]), testing::ContainerEq(without_cache));
  }

  void send_burst() {
    const std::size_t sent_before = rigs_[0].host.sent.size();
    const double odd_share = one_of(random_, {0.0, 0.0, 0.03, 0.3});
    std::map<std::size_t, std::size_t> clients;  // By the number of their packet.
    for (std::size_t left = 1 + random_.below(100); left != 0; --left) {
      const std::size_t chosen = random_.below(senders_.size());
      const Sender& sender = senders_[chosen];
      const bool is_odd = random_.chance(odd_share);
      const Bytes frame = is_odd ? odd_frame(sender, random_) : sender.datagram.frame();
      const std::uint8_t port = sender.port ^ static_cast<unsigned>(random_.chance(odd_share / 4));
      const std::size_t wire_length =
          one_of<std::size_t>(random_, {100, 100, 1500, 60'000, 60'000});
      const bool is_late = random_.chance(odd_share / 4);
      for (Rig& rig : rigs_) {
        const std::size_t number =
            rig.host.offer(frame, 0, is_odd && port == 0 ? 30 * wire_length : wire_length);
        rig.host.waiting().back().port = port;
        if (is_late) rig.host.waiting().back().sequence /= 2;
        if (!is_odd && chosen < senders_.size() / 2) clients[number] = chosen;
      }
    }
    for (Rig& rig : rigs_) rig.run();

    compare([&](const Rig& rig) {
      std::vector<std::tuple<std::size_t, Bytes, bool>> output;
      for (const auto& each : std::span(rig.host.sent).subspan(sent_before)) {
        output.emplace_back(each.number, each.frame(), each.turned_back);
      }
      return output;
    });
    for (const auto& each : std::span(rigs_[0].host.sent).subspan(sent_before)) {
      if (const auto client = clients.find(each.number); client != clients.end()) {
        senders_[client->second + senders_.size() / 2] =
            senders_[client->second].answering(each.frame());
      }
    }
  }

  // Some are too sudden for the FlowAger, so that packets meet flows whose time is up.
  void pause(Nanos duration) {
    const bool is_sudden = random_.chance(0.5);
    for (Rig& rig : rigs_) is_sudden ? void(rig.host.clock += duration) : rig.idle_for(duration);
  }

  void change_a_backend() {
    if (rigs_[0].shared_state().chains[1].function("edge/loadbalancer") == nullptr) return;
    const std::string change = fmt::format(R"({{"backends": {{"address": "{}", "state": "{}"}}}})",
                                           "192.0.2.1:80", one_of(random_, {"down", "active"}));
    for (Rig& rig : rigs_) rig.shared_state().chains.adjust("edge/loadbalancer", change);
  }

  Random random_;
  std::deque<Rig> rigs_;
  std::vector<Sender> senders_;  // Clients, and then those that answer them.
};

TEST(ActionCache, ChangesNothingThatCanBeSeen) {
  const std::vector<FunctionConfig> chains[] = {
      {},     {kFirewall, kMonitor},   {kStrict},
      {kNat}, {kBalancer, kBalancer6}, {kFirewall, kNat, kBalancer, kBalancer6, kMonitor}};
  for (const std::vector<FunctionConfig>& functions : chains) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      SCOPED_TRACE(fmt::format("chain {}, seed {}", &functions - &chains[0], seed));
      Comparison(functions, 4 * (&functions - &chains[0]) + seed).run();
      if (HasFailure()) return;
    }
  }
}

// Each kind of traffic that the manual says is cached.
TEST(ActionCache, TakesAllButTheFirstPacketsOfAConnection) {
  const Datagram cases[] = {
      {},
      {.protocol = kTcp},
      {.link = one_tag()},
      {.source = "10.0.0.9", .destination = "198.51.100.2"},
      {.source = "2001:db8:1::7", .destination = "2001:db8:2::1"},
      {.source = "2001:db8:1::7", .destination = "2001:db8:2::2", .protocol = kTcp}};
  for (const Datagram& request : cases) {
    Config config = config_of({kFirewall, kNat, kBalancer, kBalancer6, kMonitor}, 1, 16);
    config.ports = {{.name = "lan"}, {.name = "wan"}};
    Rig rig(config);
    const Sender server = Sender{.datagram = request}.answering(rig.pass(request.frame()));
    for (int turn = 0; turn < 100; ++turn) {
      rig.host.offer_on(kOutside, server.datagram.frame());
      rig.pass(request.frame());
    }
    EXPECT_EQ(rig.host.sent.size(), 201);
    EXPECT_GE(rig.total(&CoreStats::cached), 198)
        << request.source << " to " << request.destination;
    EXPECT_EQ(rig.counts("edge/monitor").at("packets"), 201);
  }
}

TEST(ActionCache, TakesFlowsThatOnlyShareAnAddressWithABackend) {
  const FunctionConfig tcp_only{
      "loadbalancer",
      R"({"address": "198.51.100.1:80", "protocol": "tcp", "backends": ["192.0.2.1"]})"};
  const FunctionConfig all_ports{"loadbalancer",
                                 R"({"address": "198.51.100.1", "backends": ["192.0.2.1"]})"};
  const std::pair<FunctionConfig, Datagram> cases[] = {
      {tcp_only, {.destination = "192.0.2.1", .protocol = kTcp}},
      {tcp_only, {.destination = "192.0.2.1"}},
      {all_ports, {.source = "192.0.2.1", .destination = "10.0.0.1"}}};
  for (const auto& [balancer, request] : cases) {
    Rig rig(config_of({balancer}, 1, 16));
    for (int turn = 0; turn < 100; ++turn) {
      EXPECT_EQ(rig.pass(request.frame()), request.frame());
      EXPECT_EQ(rig.pass(request.reversed().frame()), request.reversed().frame());
    }
    EXPECT_GE(rig.total(&CoreStats::cached), 197) << request.source;
  }
}

// The first uplink's own subnet lies within the inside prefix, so its neighbours may have such
// sources.
TEST(ActionCache, APacketFromOneUplinkDoesNotVouchForAForgeryOnAnother) {
  for (const bool has_service : {false, true}) {
    Config config = config_of({{"firewall", R"({"default": "allow"})"}});
    if (has_service) config.chains[0].functions.push_back(kBalancer);
    config.chains[0].inside = {"10.0.0.0/8"};
    config.ports = {{.name = "lan", .side = PortSide::kInside, .is_routed = true},
                    {.name = "a", .side = PortSide::kOutside, .is_routed = true},
                    {.name = "b", .side = PortSide::kOutside, .is_routed = true}};
    config.ports[1].networks.add("10.9.0.0/24");
    Rig rig(config);
    for (const std::uint8_t port : {1, 1, 1, 2}) {
      rig.host.offer_on(port, Datagram{.source = "10.9.0.2", .destination = "10.0.0.1"}.frame());
      rig.run();
    }
    EXPECT_EQ(rig.drops(), (Counts{{"spoofed_source", 1}}));
  }
}

TEST(ActionCache, KeepsCountOfALongFlow) {
  Rig rig(config_of({kMonitor}));
  for (int i = 0; i < 5000; ++i) rig.pass(udp_from(1), i < 3000 ? 64 : 65'000);
  EXPECT_EQ(rig.total(&CoreStats::cached), 4999);
  EXPECT_THAT(flows_in(rig), testing::ElementsAre(testing::AllOf(testing::HasSubstr("5000"),
                                                                 testing::HasSubstr("130192000"))));
}

// Its answer to a SmartNIC rests on being asked again soon, so it says nothing of the cache.
class Allowance {
 public:
  struct FlowState {
    std::uint64_t packets;
  };
  explicit Allowance(Setup& setup)
      : short_cuts_(setup.counter("short_cuts")), spent_(setup.drop_reason("spent")) {}

  Verdict process(Packet& /*packet*/, FlowState& flow, Context& /*context*/) const {
    return ++flow.packets <= 10 ? Verdict::kForward : spent_;
  }
  bool forward_plain(PlainPacket /*packet*/, FlowState& flow, Context& context) const {
    if (flow.packets >= 10) return false;
    ++flow.packets;
    context.count(short_cuts_);
    return true;
  }
  static bool delegate(Delegation& /*packets*/, const FlowState& flow) { return flow.packets < 5; }

 private:
  CounterId short_cuts_;
  Verdict spent_;
};
const Registration<Allowance> kAllowance("allowance");

TEST(ActionCache, LeavesAFunctionThatDoesNotAskForItEveryPacket) {
  Config config = config_of({{"allowance"}, kMonitor});
  config.chains.push_back({.name = "cacheable", .functions = {kMonitor}});
  config.chains[0].match = "udp";
  Rig rig(config);
  for (int i = 0; i < 30; ++i) rig.pass(udp_from(1));
  EXPECT_EQ(rig.drops(), (Counts{{"spent", 20}}));
  EXPECT_EQ(rig.counts("edge/allowance"), (Counts{{"short_cuts", 10}}));
}

}  // namespace
}  // namespace flowshift::test::action_cache
