// What outlasts a change of chains, or a restart.

#include "workers/state/succession.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/engine/support/rig.h"
#include "workers/agent/agent.h"
#include "workers/agent/state_file.h"
#include "workers/state/adjustments.h"

namespace flowshift::test::succession {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

FunctionConfig balancer(const std::string& front, const std::string& backends) {
  return {"loadbalancer", fmt::format(R"({{"address": "{}", "backends": [{}]}})", front, backends)};
}

const FunctionConfig kOther = balancer("192.0.2.20", R"("10.2.0.1")");
const FunctionConfig kOneBackend = balancer("192.0.2.10", R"("10.1.0.1")");
const FunctionConfig kTwoBackends = balancer("192.0.2.10", R"("10.1.0.1", "10.1.0.2")");
const FunctionConfig kDraining =
    balancer("192.0.2.10", R"("10.1.0.2", {"address": "10.1.0.1", "state": "draining"})");

std::uint64_t dial_level = 0;

// It can be adjusted, and hands nothing over by itself.
class Dial {
 public:
  static constexpr std::array<std::string_view, 1> kKeys{"colour"};
  explicit Dial(Setup& /*setup*/) {}
  static Verdict process(Packet& /*packet*/, NoState& /*flow*/, Context& /*context*/) {
    return Verdict::kForward;
  }
  static void adjust(const Argument& change) {
    dial_level = change.required("level").integer(0, 9);
  }
};

const Registration<Dial> kDial("dial");

class Succession : public testing::Test {
 protected:
  Succession() { std::filesystem::create_directories(folder_); }
  ~Succession() override { std::filesystem::remove_all(folder_); }

  void start(std::vector<FunctionConfig> functions) {
    rig_ = std::make_unique<Rig>(config_of(std::move(functions)));
  }

  // Returns the warnings.
  std::vector<std::string> change_to(std::vector<FunctionConfig> functions) {
    const std::unique_ptr<Rig> former = std::move(rig_);
    start(std::move(functions));
    std::vector<ConfigProblem> warnings;
    adjustments_ =
        adjustments_.replay(former->shared_state().chains, rig_->shared_state().chains, warnings);
    LogWriter former_logs(former->engine.shared_state());
    LogWriter logs(rig_->engine.shared_state());
    succeed(former->engine.shared_state(), former_logs, rig_->engine.shared_state(), logs);
    std::vector<std::string> causes;
    for (const ConfigProblem& warning : warnings) causes.push_back(warning.cause);
    return causes;
  }

  void restart_with(std::vector<FunctionConfig> functions) {
    save_state(rig_->shared_state(), file_);
    start(std::move(functions));
    LogWriter logs(rig_->engine.shared_state());
    restore_state(rig_->engine.shared_state(), logs, file_);
  }

  // The last byte of its address.
  int backend_of(std::uint16_t port) {
    return rig_->pass(Datagram{.destination = "192.0.2.10", .source_port = port}.frame()).at(33);
  }

  std::set<int> backends_of_new_flows() {
    std::set<int> backends;
    for (int i = 0; i < 32; ++i) backends.insert(backend_of(++last_port_));
    return backends;
  }

  void adjust(int backend, const std::string& setting) {
    const std::string name = "edge/loadbalancer";
    const std::string change =
        fmt::format(R"({{"backends": {{"address": "10.1.0.{}", {}}}}})", backend, setting);
    rig_->shared_state().chains.adjust(name, change);
    adjustments_.note(name, change);
  }

  void turn_dial_to(int level) {
    const std::string change = fmt::format(R"({{"level": {}}})", level);
    rig_->shared_state().chains.adjust("edge/dial", change);
    adjustments_.note("edge/dial", change);
  }

  const std::string folder_ = fmt::format("{}succession-{}", testing::TempDir(), getpid());
  const std::string file_ = folder_ + "/file";
  std::unique_ptr<Rig> rig_;
  Adjustments adjustments_;
  std::uint16_t last_port_ = 1000;
};

TEST_F(Succession, AFlowKeepsItsBackendForAsLongAsThatIsListed) {
  start({kOneBackend});
  EXPECT_EQ(backend_of(1), 1);
  change_to({kDraining});
  EXPECT_EQ(backend_of(1), 1);
  EXPECT_EQ(backend_of(2), 2);
  restart_with({kDraining});
  EXPECT_EQ(backend_of(1), 1);
  change_to({balancer("192.0.2.10", R"("10.1.0.3")")});
  EXPECT_EQ(backend_of(1), 3);
}

TEST_F(Succession, StateAndCountsFollowAFunctionThatChangesPlace) {
  start({kOneBackend});
  backend_of(1);
  change_to({kDraining});
  const auto expect_at = [&](const std::string& name, std::uint64_t packets) {
    EXPECT_EQ(backend_of(1), 1);
    EXPECT_EQ(rig_->counts(name),
              (Counts{{"10.1.0.1/opened", 1}, {"10.1.0.1/packets_to", packets}}));
  };
  change_to({kOther, kDraining});
  expect_at("edge/loadbalancer#2", 2);
  restart_with({kDraining});
  expect_at("edge/loadbalancer", 3);
  restart_with({kOther, kDraining});
  expect_at("edge/loadbalancer#2", 4);
  change_to({kTwoBackends, kOther});
  expect_at("edge/loadbalancer", 5);
}

TEST_F(Succession, ADrainOutlastsNewArgumentsThatLeaveThatBackendAlone) {
  start({kTwoBackends});
  adjust(1, R"("state": "draining")");
  EXPECT_THAT(change_to({kOther, kTwoBackends}), IsEmpty());
  EXPECT_THAT(change_to({kOther, balancer("192.0.2.10", R"("10.1.0.1", "10.1.0.3")")}), IsEmpty());
  EXPECT_THAT(backends_of_new_flows(), ElementsAre(3));

  change_to({kDraining});
  change_to({kTwoBackends});
  EXPECT_THAT(backends_of_new_flows(), ElementsAre(1, 2));
  adjust(1, R"("weight": 2)");
  EXPECT_THAT(change_to({}), ElementsAre(HasSubstr("that function has been removed")));
}

TEST_F(Succession, OtherAdjustmentsLastUntilTheArgumentsChange) {
  start({{"dial"}});
  for (const int level : {1, 2, 1}) turn_dial_to(level);
  dial_level = 0;
  EXPECT_THAT(change_to({kOther, {"dial"}}), IsEmpty());
  EXPECT_EQ(std::exchange(dial_level, 0), 1);
  EXPECT_THAT(change_to({{"dial", R"({"colour": "red"})"}}),
              ElementsAre("this undoes adjustments to edge/dial: that function has new arguments"));
  EXPECT_EQ(dial_level, 0);
}

TEST_F(Succession, OnlyAdjustmentsThatDifferUseUpTheMemory) {
  start({{"dial"}, {"monitor"}});
  const auto warnings_after = [&](std::size_t changes, std::size_t kinds, std::size_t bytes) {
    turn_dial_to(1);
    for (std::size_t i = 0; i < changes; ++i) {
      adjustments_.note("edge/monitor", fmt::format(R"({{"a": "{:{}}"}})", i % kinds, bytes));
    }
    return change_to({{"dial"}, {"monitor"}});
  };
  const auto refused = HasSubstr("edge/monitor: has nothing that `flowshift adjust` can change");
  const auto forgotten =
      HasSubstr("edge/dial: there were too many, and the worker remembers only the latest");
  constexpr std::size_t kMost = Adjustments::kMostChanges;
  EXPECT_THAT(warnings_after(kMost, 2, 4), ElementsAre(refused));
  EXPECT_THAT(warnings_after(kMost, kMost, 4), ElementsAre(forgotten, refused));
  EXPECT_THAT(warnings_after(2, 2, Adjustments::kMostBytes / 2), ElementsAre(forgotten, refused));
}

TEST_F(Succession, AMonitorThatStopsExportingWritesWhatWasPending) {
  const FunctionConfig exporting{"monitor", fmt::format(R"({{"export": "{}"}})", file_)};
  start({exporting});
  rig_->pass(udp_from(1));
  change_to({exporting});
  rig_->pass(udp_from(1));
  EXPECT_TRUE(std::filesystem::is_empty(file_));
  change_to({{"monitor"}});
  std::string record;
  std::getline(std::ifstream(file_), record);
  EXPECT_THAT(record, HasSubstr(R"("packets":2,)"));
  rig_->pass(udp_from(1));
  EXPECT_EQ(rig_->counts("edge/monitor")["flows"], 1);
}

TEST_F(Succession, AStateFileServesUntilForwardingHasBegun) {
  start({{"monitor"}});
  rig_->pass(udp_from(1));
  save_state(rig_->shared_state(), file_);
  v1::ConfigureRequest request;
  request.mutable_config()->set_max_flows(1000);
  request.mutable_config()->add_chains()->set_name("edge");
  const auto restores = [&] {
    MemoryHost host;
    return Agent(host, request, {.state_file = file_}).restored().has_value();
  };
  EXPECT_TRUE(restores());

  MemoryHost host;
  Agent running(host, request, {.state_file = file_});
  EXPECT_TRUE(running.restored());
  running.start({});
  EXPECT_FALSE(std::filesystem::exists(file_));
  EXPECT_TRUE(restores()) << "from the journal";
  EXPECT_TRUE(std::filesystem::exists(file_ + ".used"));
}

}  // namespace
}  // namespace flowshift::test::succession
