// The interface that functions are written to, and their configuration.
#include "workers/nf/function.h"

#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"

namespace flowshift::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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
  EXPECT_EQ(rig_.shared_state().shard(0).table.size(), 0);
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

TEST(Refusals, OfTablesThatTogetherExceedTheBudget) {
  Config config = config_of({{"synthetic", R"({"reads": 1, "memory": "1KiB"})"}});
  config.chains.push_back(
      {.name = "other", .functions = {{"synthetic", R"({"reads": 1, "memory": "1GiB"})"}}});
  EXPECT_THAT(problems_of(config),
              testing::StartsWith("chains.1.functions.0.synthetic.memory: the tables of all"));
}

TEST(Refusals, OfArgumentsNameThePlaceAndTheCause) {
  const std::pair<FunctionConfig, std::string> cases[] = {
      {{"moniter"}, ": unknown function 'moniter'; did you mean 'monitor'?"},
      {{"transcoder"}, ": unknown function 'transcoder'; choose from "},
      {{"monitor", "[]"}, ": must be a mapping"},
      {{"probe", R"({"xxxxxx": 1})"}, ".xxxxxx: unknown key 'xxxxxx'; choose from name, refuse"},
      {{"synthetic"}, ": missing key 'cost'"},
      {{"synthetic", R"({"Cots": 1})"}, ".Cots: unknown key 'Cots'; did you mean 'cost'?"},
      {{"synthetic", R"({"reads": 2})"}, ": missing key 'memory'"},
      {{"synthetic", R"({"reads": 2, "memory": "2GiB"})"}, ".memory: expected a size from 1KiB"},
      {{"synthetic", R"({"cost": "1us", "memory": "2MiB"})"}, ".memory: has no effect without"},
      {{"synthetic", R"({"cost": null})"}, ".cost: needs a value"},
      {{"synthetic", R"({"cost": []})"}, ".cost: must be a single value"},
      {{"synthetic", R"({"cost": 5})"}, ".cost: '5' needs a unit, as in 5us, 5ms or 5s"},
      {{"synthetic", R"({"cost": "soon"})"}, ".cost: 'soon' is not a duration such as 30s"},
      {{"synthetic", R"({"cost": "5kg"})"}, ".cost: '5kg' has an unknown unit"},
      {{"synthetic", R"({"cost": "1s"})"}, ".cost: must be from 0ns to 10ms, not 1s"},
      {{"synthetic", R"({"cost": "-1us"})"}, ".cost: must be from 0ns to 10ms, not -1us"},
      {{"probe", R"({"name": "a", "refuse": 1.5})"}, ".refuse: must be a whole number from 1 to"},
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
      {{.name = "a", .shard_key = ShardKey::kInsideAddress},
       "shard_key: needs to know which addresses are inside"},
  };
  for (const auto& [chain, message] : cases) {
    EXPECT_THAT(problems_of({.chains = {{.name = "first"}, chain}}),
                HasSubstr("chains.1." + message));
  }
  EXPECT_THAT(problems_of({.chains = {{.name = "a"}}, .priority_match = "("}),
              HasSubstr("classes.priority.match: '(' is not a pcap filter"));
}

}  // namespace
}  // namespace flowshift::test
