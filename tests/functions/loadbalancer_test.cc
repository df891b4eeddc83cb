#include <gmock/gmock.h>

#include <atomic>
#include <set>
#include <thread>

#include "modules/loadbalancer/maglev.h"
#include "tests/engine/support/rig.h"

namespace flowshift::test::balancing {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

std::vector<maglev::Candidate> candidates_of(const std::vector<std::uint32_t>& weights) {
  std::vector<maglev::Candidate> candidates;
  for (const std::uint32_t weight : weights) candidates.push_back({candidates.size(), weight});
  return candidates;
}

TEST(Maglev, SharesFollowWeights) {
  const std::vector<std::uint32_t> weights{1, 0, 2, 7, 90, 900};
  const auto table = maglev::fill_table(candidates_of(weights));
  for (std::size_t i = 0; i < weights.size(); ++i) {
    EXPECT_NEAR(std::ranges::count(table, i), maglev::kSlots * weights[i] / 1000.0, 2) << i;
  }
  EXPECT_EQ(std::ranges::count(table, 1), 0);
}

TEST(Maglev, AChangeDisturbsFewSlotsBesideThoseThatItMust) {
  for (const std::size_t backends : {3, 10, 100, 1024}) {
    std::vector<std::uint32_t> weights(backends, 2);
    const auto before = maglev::fill_table(candidates_of(weights));
    for (const std::uint32_t weight : {0, 1, 4}) {
      weights[1] = weight;
      const auto after = maglev::fill_table(candidates_of(weights));
      std::size_t needless = 0;
      for (std::size_t slot = 0; slot < maglev::kSlots; ++slot) {
        needless += before[slot] != after[slot] && before[slot] != 1 && after[slot] != 1 ? 1 : 0;
      }
      EXPECT_LT(needless, maglev::kSlots / 100) << backends << " backends, weight " << weight;
    }
  }
}

TEST(Maglev, TheOrderOfCandidatesDoesNotMatter) {
  auto candidates = candidates_of({3, 1, 2});
  auto table = maglev::fill_table(candidates);
  std::ranges::reverse(candidates);
  for (std::uint16_t& index : table) index = 2 - index;
  EXPECT_EQ(maglev::fill_table(candidates), table);
}

FunctionConfig balancer(const std::string& address, const std::string& backends,
                        const std::string& more = "") {
  return {"loadbalancer",
          R"({"address": ")" + address + R"(", "backends": )" + backends + more + "}"};
}

TEST(LoadBalancerArguments, AreRefusedWithThePlaceAndTheCause) {
  const std::string front = "192.0.2.1:80";
  const std::pair<FunctionConfig, std::string> cases[] = {
      {balancer(front, "[]"), ".backends: takes 1 to 1024 backends, not 0"},
      {balancer(front, R"(["::1"])"), ".backends.0: must have the same IP version"},
      {balancer(front, R"(["10.1.0.1", "10.1.0.1:80"])"), ".backends.1: 10.1.0.1:80 is listed tw"},
      {balancer(front, R"(["192.0.2.1"])"), ".backends.0: 192.0.2.1:80 is the VIP itself"},
      {balancer("192.0.2.1", R"(["10.1.0.1:80"])"), ".backends.0: cannot have a port"},
      {balancer(front, R"([{"address": "10.1.0.1", "weight": 1001}])"), ".backends.0.weight: must"},
      {balancer(front, R"([{"address": "10.1.0.1", "stat": 1}])"), ".backends.0.stat: unknown key"},
      {balancer(front, R"("10.1.0.1")", R"(, "protocol": "sctp")"), ".protocol: unknown value"},
  };
  for (const auto& [function, message] : cases) {
    EXPECT_THAT(problems_of(config_of({function})),
                StartsWith("chains.0.functions.0.loadbalancer" + message));
  }
}

TEST(LoadBalancerArguments, AnEndpointHasOneRole) {
  const std::string taken =
      "10.1.0.1:80 is already a backend or a static NAT target of 192.0.2.1:80; use another "
      "address or port";
  const std::pair<FunctionConfig, std::string> cases[] = {
      {balancer("192.0.2.2:80", R"("10.1.0.1")"), taken},
      {balancer("192.0.2.2", R"("10.1.0.1")"), taken},
      {balancer("10.1.0.1:80", R"("10.1.0.2")"), taken},
      {balancer("192.0.2.2", R"("192.0.2.1")"),
       "192.0.2.1:80 is already a VIP or a static NAT address, so it cannot be a backend"},
      {balancer("192.0.2.2:81", R"("10.1.0.1")"), "accepted"},
  };
  for (const auto& [second, message] : cases) {
    EXPECT_THAT(problems_of(config_of({balancer("192.0.2.1:80", R"("10.1.0.1")"), second})),
                testing::EndsWith(message));
  }
}

// Three backends, whose addresses end in 1, 2 and 3.
struct Site {
  std::string name;
  std::string client;
  std::string router;
  std::string front;
  std::string backend_prefix;
  bool all_ports = false;

  bool is_ipv6() const { return front.find(':') != std::string::npos; }
  std::string endpoint(const std::string& address, const std::string& port) const {
    if (all_ports) return address;
    return (is_ipv6() ? "[" + address + "]" : address) + ":" + port;
  }
  std::string address_of(int backend) const { return backend_prefix + std::to_string(backend); }
  std::string name_of(int backend) const { return endpoint(address_of(backend), "8080"); }
};

void PrintTo(const Site& site, std::ostream* out) { *out << site.name; }

class Balanced : public testing::TestWithParam<Site> {
 protected:
  static constexpr int kDropped = 0;
  static constexpr int kMangled = -1;

  Balanced() { restart(); }

  void restart(const std::string& more = "") {
    const std::string backends = "[\"" + site_.name_of(1) + "\", \"" + site_.name_of(2) + "\", \"" +
                                 site_.name_of(3) + "\"]";
    rig_.emplace(config_of({balancer(site_.endpoint(site_.front, "80"), backends, more)}, 2, 16));
  }

  std::string item(int backend, const std::string& key, const std::string& value) const {
    return R"({"address": ")" + site_.name_of(backend) + "\", \"" + key + "\": \"" + value + "\"}";
  }
  void adjust(const std::string& items) {
    rig_->shared_state().chains.adjust("edge/loadbalancer", R"({"backends": [)" + items + "]}");
  }
  void set_state(int backend, const std::string& state) { adjust(item(backend, "state", state)); }

  Datagram request(std::uint16_t port, std::uint8_t protocol = kTcp) const {
    return {.source = site_.client,
            .destination = site_.front,
            .source_port = port,
            .protocol = protocol};
  }
  Datagram served(Datagram datagram, int backend) const {
    datagram.destination = site_.address_of(backend);
    if (!site_.all_ports) datagram.destination_port = 8080;
    return datagram;
  }

  // Which backend gets the frame that `build` makes of the datagram, right in every byte.
  template <typename Build>
  int backend_of(const Datagram& datagram, Build build) {
    const Bytes sent = rig_->pass(build(datagram));
    for (const int backend : {1, 2, 3}) {
      if (sent == build(served(datagram, backend))) return backend;
    }
    return sent.empty() ? kDropped : kMangled;
  }
  int backend_of(const Datagram& datagram) { return backend_of(datagram, frame_of); }
  int backend_of_segment(std::uint16_t port, unsigned flags) {
    return backend_of(request(port), [&](const Datagram& each) { return segment(each, flags); });
  }
  bool is_answered(const Datagram& datagram, int backend) {
    return rig_->pass(served(datagram, backend).reversed().frame()) == datagram.reversed().frame();
  }

  static Bytes frame_of(const Datagram& datagram) { return datagram.frame(); }
  std::size_t transport_offset() const { return site_.is_ipv6() ? 54 : 34; }

  Bytes segment(const Datagram& datagram, unsigned flags) const {
    const Bytes frame = datagram.frame();
    const std::size_t at = transport_offset() + 16;
    const std::size_t sum = ~(frame[at] << 8U | frame[at + 1]) & 0xffffU;
    return with_word(with_word(frame, at - 4, 0x5000 | flags), at,
                     internet_checksum(words({sum, 0xffff - TcpHeader::kAck, flags})));
  }

  // The first fragment, with all of the datagram's bytes, or a later one.
  Bytes fragment(Datagram datagram, bool is_first) const {
    datagram.fragment = is_first ? 0x2000 : 3;
    if (site_.is_ipv6()) {
      datagram.first_extension = 44;
      datagram.options = words({kUdp << 8U, is_first ? 1U : 24U, 0, datagram.id});
    }
    return datagram.frame();
  }

  Bytes error_about(const Datagram& datagram, const std::string& from, std::size_t beyond) const {
    const std::size_t start = transport_offset();
    const Bytes offending = first(datagram.frame(), start + beyond);
    const Bytes body = words({0x0300, 0, 0, 0}) + Bytes(offending.begin() + 14, offending.end());
    const Datagram outer{.source = from,
                         .destination = datagram.source,
                         .protocol = site_.is_ipv6() ? kIcmpv6 : kIcmp};
    Bytes head = first(outer.frame(), start);
    Bytes pseudo_header;
    if (site_.is_ipv6()) {
      head = with_word(head, 18, body.size());
      pseudo_header = Bytes(head.begin() + 22, head.end()) + words({kIcmpv6, body.size()});
    } else {
      head = with_word(with_word(head, 16, 20 + body.size()), 24, 0);
      head = with_word(head, 24, internet_checksum({head.begin() + 14, head.end()}));
    }
    return head + with_word(body, 2, internet_checksum(pseudo_header + body));
  }

  std::uint64_t open_on(int backend) const {
    Counts counts = rig_->counts("edge/loadbalancer");
    return counts[site_.name_of(backend) + "/opened"] - counts[site_.name_of(backend) + "/closed"];
  }

  const Site& site_ = GetParam();
  std::optional<Rig> rig_;
};

INSTANTIATE_TEST_SUITE_P(
    Sites, Balanced,
    testing::Values(
        Site{"Ipv4", "198.51.100.7", "203.0.113.9", "192.0.2.1", "10.1.0."},
        Site{"Ipv6", "2001:db8:c::7", "2001:db8::9", "2001:db8:f::1", "fd00:1:2:3:4::"},
        Site{"Ipv4AllPorts", "198.51.100.7", "203.0.113.9", "192.0.2.1", "10.1.0.", true},
        Site{"Ipv6AllPorts", "2001:db8:c::7", "2001:db8::9", "2001:db8:f::1", "fd00::", true}),
    testing::PrintToStringParamName());

TEST_P(Balanced, FieldReport17TagsChangeNothingWhileShardsMove) {
  const Bytes type = words({site_.is_ipv6() ? 0x86ddU : 0x0800U});
  for (std::uint16_t port = 1; port <= 20; ++port) {
    Datagram datagram = request(port, port % 2 == 0 ? kTcp : kUdp);
    const int backend = backend_of(datagram);
    ASSERT_GT(backend, 0);
    for (const Bytes& tags : {Bytes(), words({0x8100, 7}), words({0x88a8, 9, 0x8100, 7})}) {
      datagram.link = tags + type;
      EXPECT_EQ(backend_of(datagram), backend);
      rig_->aim_for({.owner = static_cast<CoreId>(tags.size() / 4 % 2)});
      EXPECT_TRUE(is_answered(datagram, backend));
    }
  }
  EXPECT_EQ(rig_->total(&CoreStats::flows), 3 * 20) << "each VLAN has flows of its own";
}

TEST_P(Balanced, FieldReport13FragmentsAndWholeDatagramsShareABackend) {
  const auto head = [&](const Datagram& each) { return fragment(each, true); };
  const auto tail = [&](const Datagram& each) { return fragment(each, false); };
  for (std::uint16_t port = 1; port <= 20; ++port) {
    Datagram datagram = request(port, kUdp);
    datagram.id = port;
    const std::size_t early = rig_->host.offer(tail(datagram));
    rig_->run();
    const std::size_t opener = rig_->host.offer(head(datagram));
    rig_->run();
    const int backend = backend_of(datagram);
    ASSERT_GT(backend, 0);
    const Datagram inside = served(datagram, backend);
    EXPECT_EQ(rig_->host.frames[early], tail(inside));
    EXPECT_EQ(rig_->host.frames[opener], head(inside));
    EXPECT_EQ(backend_of(datagram, head), backend);
    EXPECT_EQ(backend_of(datagram, tail), backend);
    EXPECT_EQ(rig_->pass(head(inside.reversed())), head(datagram.reversed()));
    EXPECT_EQ(rig_->pass(tail(inside.reversed())), tail(datagram.reversed()));
  }
}

TEST_P(Balanced, FieldReport20SurvivorsKeepTheirBackendsAndNewSynsPickLiveOnes) {
  std::map<std::uint16_t, int> before;
  for (std::uint16_t port = 1; port <= 100; ++port) before[port] = backend_of(request(port));
  const std::uint64_t orphans = open_on(1);
  ASSERT_GT(orphans, 0);
  adjust(item(1, "state", "down") + "," + item(2, "weight", "50"));
  for (const auto& [port, backend] : before) {
    if (backend == 1) {
      EXPECT_THAT(backend_of_segment(port, TcpHeader::kSyn), testing::AnyOf(2, 3));
    } else {
      EXPECT_EQ(backend_of(request(port)), backend);
      EXPECT_TRUE(is_answered(request(port), backend));
    }
  }
  EXPECT_EQ(open_on(1), 0);
  EXPECT_EQ(open_on(2) + open_on(3), 100);
}

TEST_P(Balanced, AUdpFlowLeavesABackendThatIsDown) {
  const int backend = backend_of(request(1, kUdp));
  set_state(backend, "down");
  EXPECT_THAT(backend_of(request(1, kUdp)), testing::AllOf(testing::Gt(0), testing::Ne(backend)));
  EXPECT_EQ(rig_->counts("edge/loadbalancer")["reassigned"], 1);
}

TEST_P(Balanced, NewConnectionsFollowTheWeights) {
  adjust(item(2, "weight", "3") + "," + item(3, "weight", "0"));
  for (std::uint16_t port = 1; port <= 2000; ++port) rig_->pass(request(port).frame());
  EXPECT_NEAR(open_on(1), 500, 60);
  EXPECT_EQ(open_on(1) + open_on(2), 2000);
}

TEST_P(Balanced, ADrainingBackendKeepsItsConnectionsUntilTheyEnd) {
  constexpr unsigned kFinAck = TcpHeader::kFin | TcpHeader::kAck;
  restart(R"(, "udp_timeout": "1s")");
  adjust(item(2, "state", "down") + "," + item(3, "state", "down"));
  for (const Datagram& each : {request(1), request(2), request(3, kUdp)}) backend_of(each);
  adjust(item(1, "state", "draining") + "," + item(2, "state", "active"));
  for (std::uint16_t port = 10; port < 30; ++port) EXPECT_EQ(backend_of(request(port)), 2);
  EXPECT_EQ(backend_of(request(3, kUdp)), 1);
  EXPECT_EQ(open_on(1), 3);

  EXPECT_EQ(backend_of_segment(1, kFinAck), 1);
  EXPECT_EQ(open_on(1), 3);
  rig_->pass(segment(served(request(1), 1).reversed(), kFinAck));
  EXPECT_EQ(backend_of(request(1)), 1);
  EXPECT_EQ(open_on(1), 2);
  EXPECT_EQ(backend_of_segment(2, TcpHeader::kRst), 1);
  EXPECT_EQ(open_on(1), 1);
  rig_->idle_for(2 * kSecond);
  EXPECT_EQ(open_on(1), 0);
  EXPECT_EQ(backend_of_segment(1, TcpHeader::kSyn), 2);
}

TEST_P(Balanced, AStrayResetOrSynDoesNotMoveAConnection) {
  const int backend = backend_of(request(1));
  set_state(backend, "draining");
  backend_of_segment(1, TcpHeader::kRst);
  EXPECT_TRUE(is_answered(request(1), backend));
  EXPECT_NE(backend_of_segment(1, TcpHeader::kSyn), backend) << "it is a new connection";
  EXPECT_EQ(backend_of(request(1)), backend);
  EXPECT_TRUE(is_answered(request(1), backend));
  EXPECT_EQ(open_on(backend), 1);
}

TEST_P(Balanced, DropsByNameWhileNoBackendIsLive) {
  const int backend = backend_of(request(1));
  for (const int each : {1, 2, 3}) set_state(each, "down");
  EXPECT_EQ(backend_of(request(1)), kDropped);
  EXPECT_EQ(backend_of(request(2)), kDropped);
  EXPECT_EQ(rig_->drops(), (Counts{{"loadbalancer_no_backend", 2}}));
  for (const int each : {1, 2, 3}) set_state(each, "active");
  EXPECT_EQ(backend_of(request(1)), backend);
  EXPECT_GT(backend_of(request(2)), 0);
}

TEST_P(Balanced, ConnectionsFindTheirBackendsAfterARestart) {
  std::map<std::uint16_t, int> before;
  for (std::uint16_t port = 1; port <= 40; ++port) before[port] = backend_of(request(port));
  restart();
  for (const auto& [port, backend] : before) {
    if (port % 2 == 0) {
      EXPECT_EQ(is_answered(request(port), backend), !site_.all_ports);
    }
    EXPECT_EQ(backend_of(request(port)), backend);
    EXPECT_TRUE(is_answered(request(port), backend));
  }
}

TEST_P(Balanced, ErrorsAreTranslatedBothWays) {
  for (const std::uint8_t protocol : {kTcp, kUdp}) {
    const Datagram outside = request(1, protocol);
    const Datagram inside = served(outside, backend_of(outside));
    for (const std::size_t quoted : {8, 18, 21}) {
      const auto expect = [&](const Datagram& about, const std::string& from,
                              const Datagram& now_about, const std::string& now_from) {
        EXPECT_EQ(rig_->pass(error_about(about, from, quoted)),
                  error_about(now_about, now_from, quoted))
            << quoted << " bytes from " << from;
      };
      expect(inside, inside.destination, outside, site_.front);
      expect(inside, site_.router, outside, site_.router);
      expect(outside.reversed(), site_.client, inside.reversed(), site_.client);
      expect(outside.reversed(), site_.router, inside.reversed(), site_.router);
    }
  }
}

TEST_P(Balanced, HeaderOnlyPacketsAndAbsentChecksumsAreTranslated) {
  const Bytes whole = request(1).frame();
  const Bytes sent = rig_->pass(whole);
  for (std::size_t captured = transport_offset() + 4; captured < whole.size(); ++captured) {
    // Half a checksum cannot be updated.
    if (captured == transport_offset() + 17) continue;
    EXPECT_EQ(rig_->pass(first(whole, captured), whole.size()), first(sent, captured)) << captured;
  }
  const auto unchecked = [&](const Datagram& each) {
    return with_word(each.frame(), transport_offset() + 6, 0);
  };
  EXPECT_GT(backend_of(request(1, kUdp), unchecked), 0);
}

TEST_P(Balanced, PassesWhatIsNotItsBusiness) {
  restart(R"(, "protocol": "tcp")");
  const Datagram other_family = site_.is_ipv6() ? Datagram() : Datagram{"::1", "::2"};
  std::vector<Bytes> frames{request(1, kUdp).frame(), other_family.frame()};
  for (std::uint16_t port = 2; port < 20; ++port) {
    const Datagram direct = served(request(port), 1);
    if (port % 2 == 0) frames.push_back(segment(direct.reversed(), TcpHeader::kSyn));
    frames.push_back(direct.frame());
    frames.push_back(direct.reversed().frame());
    frames.push_back(error_about(direct, site_.router, 8));
  }
  for (const Bytes& frame : frames) EXPECT_EQ(rig_->pass(frame), frame);
  EXPECT_THAT(rig_->counts("edge/loadbalancer"), IsEmpty());
}

TEST_P(Balanced, ClientAffinityIgnoresPorts) {
  restart(R"(, "affinity": "client")");
  std::set<int> backends;
  for (std::uint16_t port = 1; port <= 30; ++port) backends.insert(backend_of(request(port)));
  EXPECT_THAT(backends, ElementsAre(testing::Gt(0)));
}

TEST_P(Balanced, ARefusedChangeChangesNothing) {
  const int backend = backend_of(request(1));
  const std::pair<std::string, std::string> cases[] = {
      {item(4, "state", "down"), "is not among the configured backends"},
      {item(backend, "weight", "2"), "is listed twice"},
      {item(backend % 3 + 1, "state", "drain"), "state: unknown value 'drain'"},
      {'"' + site_.name_of(backend % 3 + 1) + '"', "needs a 'weight' or a 'state'"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { adjust(item(backend, "state", "down") + "," + each.first); },
                testing::ThrowsMessage<ConfigError>(testing::AllOf(
                    StartsWith("edge/loadbalancer.backends.1"), testing::HasSubstr(each.second))));
  }
  EXPECT_EQ(backend_of(request(1)), backend);
}

TEST_P(Balanced, ChangesFromAnotherThreadLoseNoPacket) {
  std::atomic<bool> is_done = false;
  const std::jthread control([&] {
    for (int round = 0; round < 3; ++round) {
      adjust(item(1, "state", "down") + "," + item(2, "state", "active") + "," +
             item(3, "state", "draining"));
      adjust(item(2, "state", "down") + "," + item(1, "state", "active"));
    }
    is_done = true;
  });
  for (int i = 0; i < 100'000 && !is_done; ++i) ASSERT_GT(backend_of(request(1 + i % 4000)), 0);
}

TEST(LoadBalancerWithNat, AnswersComeBackInEitherOrderOfTheChain) {
  const FunctionConfig nat{"nat", R"({"inside": "10.0.0.0/24", "addresses": "203.0.113.1"})"};
  const FunctionConfig front = balancer("198.51.100.1:80", R"("172.16.0.1:8080")");
  for (const auto& functions : {std::vector{nat, front}, std::vector{front, nat}}) {
    Rig rig(config_of(functions, 1, 16));
    for (std::uint16_t port = 5000; port < 5020; ++port) {
      const Datagram request{.source_port = port};
      const Bytes sent = rig.pass(request.frame());
      const Datagram seen{"203.0.113.1", "172.16.0.1",
                          static_cast<std::uint16_t>(sent.at(34) << 8U | sent.at(35)), 8080};
      EXPECT_EQ(sent, seen.frame());
      EXPECT_EQ(rig.pass(seen.reversed().frame()), request.reversed().frame());
    }
  }
}

TEST(LoadBalancerWithNat, AVirtualAddressMayBeOneOfTheNats) {
  const FunctionConfig nat{
      "nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1", "direct_inbound": "drop"})"};
  Rig rig(config_of({nat, balancer("203.0.113.1:80", R"("10.1.0.1:8080")")}, 1, 16));
  const Datagram request{"198.51.100.7", "203.0.113.1", 5000, 80};
  const Datagram seen{"198.51.100.7", "10.1.0.1", 5000, 8080};
  EXPECT_EQ(rig.pass(request.frame()), seen.frame());
  EXPECT_EQ(rig.pass(seen.reversed().frame()), request.reversed().frame());

  rig.pass(seen.frame());
  rig.pass(Datagram{"198.51.100.7", "203.0.113.1", 5000, 81}.frame());
  EXPECT_EQ(rig.drops(), (Counts{{"nat_direct_inbound", 1}, {"nat_no_mapping", 1}}));
}

TEST(LoadBalancerWithNat, ANatThatComesSecondIsRefused) {
  const FunctionConfig nat{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"};
  const FunctionConfig front = balancer("192.0.2.10:80", R"("10.1.0.1:8080")");
  EXPECT_THAT(ChainSet(config_of({nat, front})).warnings(), IsEmpty());
  EXPECT_THAT(problems_of(config_of({front, nat})),
              testing::HasSubstr("must come before the loadbalancer"));
}

}  // namespace
}  // namespace flowshift::test::balancing
