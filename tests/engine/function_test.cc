// The interface that functions are written to, their configuration, and those that we ship.
#include "workers/engine/chain/function.h"

#include <gmock/gmock.h>

#include <set>

#include "tests/engine/support/rig.h"

namespace flowshift::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> calls;

// Logs its hooks, and refuses the flows of one source port.
class Probe {
 public:
  static constexpr std::array<std::string_view, 2> kKeys{"name", "refuse"};
  struct FlowState {
    int packets;
  };
  struct ShardState {
    int flows;
  };

  explicit Probe(Setup& setup)
      : name_(setup.arguments().required("name").text()),
        refused_(setup.drop_reason("probe_refused")) {
    if (const auto port = setup.arguments().optional("refuse")) port_ = port->integer(1, 65535);
  }

  Verdict open(Opening& opening, FlowState& /*flow*/, ShardState& shard) const {
    if (opening.tuple().ports.source.value() == port_) return refused_;
    log("opens flow", ++shard.flows);
    return Verdict::kForward;
  }
  Verdict process(Packet& /*packet*/, FlowState& flow, Context& /*context*/) const {
    log("sees packet", ++flow.packets);
    return Verdict::kForward;
  }
  void close(FlowState& /*flow*/, ShardState& shard, Context& /*context*/) const {
    log("closes flow", shard.flows--);
  }

 private:
  void log(const char* event, int count) const {
    calls.push_back(name_ + " " + event + " " + std::to_string(count));
  }

  std::string name_;
  Verdict refused_;
  std::uint64_t port_ = 0;
};

const Registration<Probe> kProbe("probe");

class Hooks : public testing::Test {
 protected:
  Hooks() { calls.clear(); }
  std::vector<std::string> calls_for(const Bytes& frame) {
    rig_.pass(frame);
    return std::exchange(calls, {});
  }
  Rig rig_{
      config_of({{"probe", R"({"name": "a"})"}, {"probe", R"({"name": "b", "refuse": 9})"}}, 2)};
};

TEST_F(Hooks, RunInChainOrderAndBackwardsForRepliesAndClosing) {
  EXPECT_THAT(calls_for(Datagram().frame()), ElementsAre("a opens flow 1", "b opens flow 1",
                                                         "a sees packet 1", "b sees packet 1"));
  EXPECT_THAT(calls_for(Datagram().reversed().frame()),
              ElementsAre("b sees packet 2", "a sees packet 2"));
  rig_.idle_for(kHour);
  EXPECT_THAT(std::exchange(calls, {}), ElementsAre("b closes flow 1", "a closes flow 1"));
  EXPECT_THAT(calls_for(Datagram().frame()), testing::Contains("a sees packet 1"))
      << "a reused entry starts from zero";
}

TEST_F(Hooks, ARefusalClosesWhatHadOpened) {
  EXPECT_THAT(calls_for(udp_from(9)), ElementsAre("a opens flow 1", "a closes flow 1"));
  EXPECT_EQ(rig_.drops(), (Counts{{"probe_refused", 1}}));
  EXPECT_EQ(rig_.fabric().shard(0).table.size(), 0);
}

TEST_F(Hooks, FlowAndShardStateTravelWithAMove) {
  calls_for(udp_from(1));
  rig_.aim_for({.owner = 1});
  rig_.run();
  EXPECT_THAT(calls_for(udp_from(1)), testing::Contains("a sees packet 2"));
  EXPECT_THAT(calls_for(udp_from(2)), testing::Contains("a opens flow 2"));
}

TEST(Chains, TheFirstMatchWinsThroughTagsAndRepliesFollowIt) {
  Config config = config_of({});
  config.chains = {{.name = "dns", .match = "udp dst port 53", .functions = {{"monitor"}}},
                   {.name = "tagged", .match = "vlan 7", .functions = {{"monitor"}}},
                   {.name = "rest", .functions = {{"monitor"}}}};
  Rig rig(config);
  const Datagram query{.destination_port = 53, .link = one_tag()};
  rig.pass(query.frame());
  rig.pass(query.reversed().frame());
  rig.pass(Datagram{.link = one_tag()}.frame());
  rig.pass(udp_from(1));
  EXPECT_EQ(rig.counts("dns/monitor")["packets"], 2);
  EXPECT_EQ(rig.counts("tagged/monitor")["packets"], 1);
  EXPECT_EQ(rig.counts("rest/monitor")["packets"], 1);
}

TEST(Chains, AFiltersLengthIsTheWholeFrames) {
  Config config = config_of({});
  config.chains[0].match = "greater 100";
  Rig rig(config);
  EXPECT_EQ(rig.pass(udp_from(1), 100), udp_from(1));
  EXPECT_EQ(rig.pass(udp_from(2), 99), Bytes());
}

TEST(Monitor, CountsConnectionsAndWireBytesAndChangesNothing) {
  Rig rig(config_of({{"monitor"}}));
  for (const Datagram& datagram : {Datagram(), Datagram().reversed()}) {
    EXPECT_EQ(rig.pass(datagram.frame(), 1500), datagram.frame());
  }
  EXPECT_EQ(rig.counts("edge/monitor"), (Counts{{"flows", 1}, {"packets", 2}, {"bytes", 3000}}));
}

std::string problems_of(const Config& config) {
  try {
    const ChainSet chains(config);
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "accepted";
}

FunctionConfig nat(const std::string& more = "") {
  return {"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1")" + more + "}"};
}

TEST(Refusals, OfArgumentsNameThePlaceAndTheCause) {
  const std::pair<FunctionConfig, std::string> cases[] = {
      {{"moniter"}, ": unknown function 'moniter'; did you mean 'monitor'?"},
      {{"loadbalancer"}, ": unknown function 'loadbalancer'; choose from "},
      {{"monitor", "[]"}, ": must be a mapping"},
      {{"monitor", R"({"x": 1})"}, ".x: unknown key 'x'; none is expected here"},
      {{"synthetic"}, ": missing key 'cost'"},
      {{"synthetic", R"({"Cots": 1})"}, ".Cots: unknown key 'Cots'; did you mean 'cost'?"},
      {{"synthetic", R"({"cost": null})"}, ".cost: needs a value"},
      {{"synthetic", R"({"cost": []})"}, ".cost: must be a single value"},
      {{"synthetic", R"({"cost": 5})"}, ".cost: '5' needs a unit, as in 5us, 5ms or 5s"},
      {{"synthetic", R"({"cost": "soon"})"}, ".cost: 'soon' is not a duration such as 30s"},
      {{"synthetic", R"({"cost": "5kg"})"}, ".cost: '5kg' has an unknown unit"},
      {{"synthetic", R"({"cost": "1s"})"}, ".cost: must be from 0ns to 10ms, not 1s"},
      {{"synthetic", R"({"cost": "-1us"})"}, ".cost: must be from 0ns to 10ms, not -1us"},
      {{"probe", R"({"name": "a", "refuse": 1.5})"}, ".refuse: must be a whole number from 1 to"},
      {{"nat", R"({"inside": ["10.0.0.0/8", "x"]})"}, ".inside.1: 'x' is not an address"},
      {{"nat", R"({"inside": "10.0.0.0/33"})"}, ".inside: the prefix length in '10.0.0.0/33'"},
      {{"nat", R"({"inside": "10.0.0.1/8"})"}, ".inside: '10.0.0.1/8' has host bits set"},
      {{"nat", R"({"inside": "::1", "addresses": "1.1.1.1"})"}, ".inside: nat translates IPv4"},
      {{"nat", R"({"inside": "1.1.1.1", "addresses": []})"}, ".addresses: needs at least one"},
      {{"nat", R"({"inside": "1.0.0.0/8", "addresses": "1.1.1.1"})"},
       ".addresses: 1.1.1.1 overlaps"},
      {nat(R"(, "ports": "9-1")"), ".ports: '9-1' is not a range of ports"},
      {nat(R"(, "ports": "1-3")"), ".ports: ports are divided among the 16 shards"},
      {nat(R"(, "udp_timeout": "15d")"), ".udp_timeout: must be from 1ms to 14d, not 15d"},
  };
  for (const auto& [function, message] : cases) {
    EXPECT_THAT(problems_of(config_of({function}, 1, 16)),
                testing::StartsWith("chains.0.functions.0." + function.type + message));
  }
}

TEST(Refusals, OfSizesAreAllReportedAtOnce) {
  EXPECT_EQ(problems_of({.cores = 65,
                         .shards = 3,
                         .max_flows = 0,
                         .flow_timeout = 1,
                         .ring_size = 7,
                         .hold_size = 7}),
            "worker.cores: must be from 1 to 64, not 65\n"
            "worker.shards: must be a power of two\n"
            "worker.max_flows: must be from 1 to 1073741824, not 0\n"
            "worker.ring_size: must be from 8 to 1048576, not 7\n"
            "worker.hold_size: must be from 8 to 4194304, not 7\n"
            "worker.flow_timeout: must be from 1ms to 14 days\n"
            "chains: must be from 1 to 64 chains, not 0");
}

TEST(Refusals, OfChainsNameThePlaceAndTheCause) {
  const std::pair<ChainConfig, std::string> cases[] = {
      {{.name = ""}, "name: must not be empty"},
      {{.name = "first"}, "name: another chain has this name"},
      {{.name = "a", .match = "udp prot 53"}, "match: 'udp prot 53' is not a pcap filter"},
      {{.name = "a", .match = std::string(5000, ' ')}, "match: a filter is at most 4096 bytes"},
      {{.name = "a", .functions = {33, {"monitor"}}}, "functions: must be from 0 to 32 functions"},
      {{.name = "a", .inside = {"10.0.0.0/8"}}, "inside: has no effect without"},
      {{.name = "a", .shard_key = ShardKey::kInsideAddress}, "shard_key: needs the chain's"},
  };
  for (const auto& [chain, message] : cases) {
    EXPECT_THAT(problems_of({.chains = {{.name = "first"}, chain}}),
                HasSubstr("chains.1." + message));
  }
  EXPECT_THAT(problems_of({.chains = {{.name = "a"}}, .priority_match = "("}),
              HasSubstr("classes.priority.match: '(' is not a pcap filter"));
}

// What `datagram` should have become, given the port that the NAT chose in `sent`.
Datagram translated(Datagram datagram, const Bytes& sent) {
  Layout layout{};
  parse(sent, sent.size(), layout);
  datagram.source = "203.0.113.1";
  datagram.source_port = layout.ports.source.value();
  return datagram;
}

class Nat : public testing::TestWithParam<ShardKey> {
 protected:
  static Config config() {
    Config config = config_of({nat()}, 2, 16);
    config.chains[0].shard_key = GetParam();
    return config;
  }
  Rig rig_{config()};
};

INSTANTIATE_TEST_SUITE_P(ByShardKey, Nat,
                         testing::Values(ShardKey::kFiveTuple, ShardKey::kInsideAddress));

TEST_P(Nat, TranslatesBothWaysUnderAnyTagsWhileShardsMove) {
  std::uint16_t port = 5000;
  for (const Bytes& link : {Bytes(), one_tag(), two_tags()}) {
    for (const std::uint8_t protocol : {kTcp, kUdp, kIcmp}) {
      Datagram request{.source_port = ++port, .protocol = protocol, .link = link};
      if (protocol == kIcmp) request.destination_port = 0;
      const Bytes sent = rig_.pass(request.frame());
      const Datagram outside = translated(request, sent);
      EXPECT_EQ(sent, outside.frame());
      rig_.aim_for({.owner = static_cast<CoreId>(port % 2)});
      EXPECT_EQ(rig_.pass(outside.reversed().frame()), request.reversed().frame());
    }
  }
  EXPECT_EQ(rig_.counts("edge/nat"), (Counts{{"mappings", 9}, {"outbound", 9}, {"inbound", 9}}));
}

TEST_P(Nat, LaterFragmentsFollowTheirFirstBothWays) {
  Datagram inside{.fragment = 0x2000};
  Datagram outside = translated(inside, rig_.pass(inside.frame()));
  EXPECT_EQ(rig_.pass(outside.reversed().frame()), inside.reversed().frame());
  inside.fragment = outside.fragment = 3;
  EXPECT_EQ(rig_.pass(inside.frame()), outside.frame());
  EXPECT_EQ(rig_.pass(outside.reversed().frame()), inside.reversed().frame());
}

TEST_P(Nat, TranslatesHeaderOnlyPacketsAsIfTheyWereWhole) {
  const Bytes whole = Datagram{.protocol = kTcp}.frame();
  const Bytes sent = rig_.pass(whole);
  for (const std::size_t captured : {38, 50, 52, 54})
    EXPECT_EQ(rig_.pass(first(whole, captured), whole.size()), first(sent, captured));
}

TEST_P(Nat, LeavesAnAbsentUdpChecksumAbsent) {
  const Bytes sent = rig_.pass(with_word(Datagram().frame(), 40, 0));
  EXPECT_EQ(sent, with_word(translated({}, sent).frame(), 40, 0));
}

TEST_P(Nat, PassesWhatIsNotItsBusiness) {
  for (const Datagram& datagram :
       {Datagram{.source = "192.0.2.1"}, Datagram{.destination = "10.0.0.2"},
        Datagram{.source = "2001:db8::1", .destination = "2001:db8::2"}}) {
    EXPECT_EQ(rig_.pass(datagram.frame()), datagram.frame());
  }
}

TEST_P(Nat, LetsNoStrangerInAndNoInsideAddressOut) {
  Datagram stranger = translated({}, rig_.pass(Datagram().frame())).reversed();
  stranger.source = "192.0.2.1";
  rig_.pass(stranger.frame());
  rig_.pass(Datagram{.protocol = 47}.frame());
  rig_.pass(Datagram{.fragment = 3}.frame());
  EXPECT_EQ(rig_.drops(), (Counts{{"nat_no_mapping", 1}, {"nat_untranslatable", 2}}));
}

TEST(NatPool, RefusesAFifthFlowOnFourPortsUntilOneExpires) {
  Rig rig(config_of({nat(R"(, "ports": "2000-2003", "udp_timeout": "1s")")}));
  std::set<int> ports;
  for (int port = 1; port <= 4; ++port)
    ports.insert(translated({}, rig.pass(udp_from(port))).source_port);
  EXPECT_THAT(ports, ElementsAre(2000, 2001, 2002, 2003));
  EXPECT_THAT(rig.pass(udp_from(5)), IsEmpty());
  EXPECT_THAT(rig.pass(udp_from(4)), testing::Not(IsEmpty()));
  rig.idle_for(2 * kSecond);
  EXPECT_THAT(rig.pass(udp_from(5)), testing::Not(IsEmpty()));
  EXPECT_EQ(rig.drops(), (Counts{{"nat_ports_exhausted", 1}}));
}

TEST(NatPool, OnePortServesTenThousandFlowsInTurn) {
  Rig rig(config_of({nat(R"(, "ports": 2000, "udp_timeout": "1ms")")}));
  const Bytes outside = Datagram{.source = "203.0.113.1", .source_port = 2000}.frame();
  for (int port = 1; port <= 10'000; ++port) {
    ASSERT_EQ(rig.pass(udp_from(port)), outside) << port;
    rig.idle_for(4 * kMillisecond);
  }
}

}  // namespace
}  // namespace flowshift::test
