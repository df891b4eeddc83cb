// What each scheduler is for, in virtual time. The fault search checks that none loses or reorders.
#include <gmock/gmock.h>

#include "tests/faults/stage.h"

namespace flowshift::faults {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::ThrowsMessage;

v1::Scheduling& scheduling_of(Stage& stage) { return *stage.config().mutable_scheduling(); }

// Flows 0 to `flows` - 1 in turn, none of them DNS.
void offer(Stage& stage, const char* cost, Nanos gap, std::uint64_t packets, unsigned flows = 500) {
  for (v1::Chain& chain : *stage.config().mutable_chains())
    add_function(chain, "synthetic", {{"cost", cost}});
  stage.script().gap = gap;
  stage.script().packets = packets;
  stage.script().tuple_at = [flows](std::uint64_t i) {
    return outbound_tuple(4 * (i % flows) + 1);
  };
}

double cores_busy(const v1::Telemetry& last, Nanos busy) {
  return static_cast<double>(busy) / static_cast<double>(last.time_ns());
}

TEST(MetronomeMode, KeepsToItsVacationThoughTimersAreLate) {
  for (const Nanos gap : {20'000, 1250}) {
    Stage stage(1);
    stage.machine.costs.timer = 30'000;
    scheduling_of(stage).mutable_metronome()->set_target_vacation_ns(100'000);
    offer(stage, "1us", gap, 200 * kMillisecond / gap);
    stage.start();
    stage.run_until(150 * kMillisecond);
    const v1::SchedulingLoad load = stage.agent().telemetry()->scheduling();
    EXPECT_THAT(load.vacation_ns(), DoubleNear(100'000, 10'000));
    EXPECT_GE(load.residual_vacation_ns(), load.vacation_ns() / 2);
    EXPECT_LE(load.residual_vacation_ns(), load.vacation_ns());
    stage.finish();
  }
}

TEST(MetronomeMode, LetsTheThreadsOfAnUnusedCoreSleepOn) {
  const auto vacations = [](std::uint32_t cores_used) {
    Stage stage(4);
    scheduling_of(stage).mutable_metronome()->set_target_vacation_ns(100'000);
    offer(stage, "1us", 100 * kMicrosecond, 3000);
    stage.start();
    stage.submit(stage.plan_on(cores_used));
    return stage.finish().totals().scheduling().vacations();
  };
  EXPECT_LT(3 * vacations(1), vacations(4));
}

TEST(MetronomeMode, PollsAndSaysWhyIfItMayAndSleepsAreTooLong) {
  Stage stage(1);
  stage.machine.costs.timer = 30'000;
  scheduling_of(stage).mutable_metronome()->set_may_poll(true);
  offer(stage, "1us", 10 * kMicrosecond, 1000);
  stage.start();
  const v1::Telemetry& last = stage.finish();
  EXPECT_THAT(last.warnings(), testing::Contains(HasSubstr("sleeps end 30us late")));
  EXPECT_EQ(last.totals().scheduling().vacations(), 0);
  EXPECT_LT(p99_of(last.totals(), "edge"), 5 * kMicrosecond);
}

TEST(SharedMode, GivesOneFlowEveryThreadOnlyWithoutOrder) {
  const auto cores_used = [](bool unordered) {
    Stage stage(4);
    scheduling_of(stage).mutable_shared()->set_unordered(unordered);
    offer(stage, "10us", 3 * kMicrosecond, 3000, 1);
    auto& arguments = *stage.config().mutable_chains(0)->mutable_functions(0)->mutable_arguments();
    (*arguments.mutable_fields())["distribution"].set_string_value("exponential");
    stage.start();
    const v1::Telemetry& last = stage.finish();
    EXPECT_EQ(last.cores_size(), 1);
    EXPECT_EQ(last.totals().max_cores(), 4);
    return cores_busy(last, last.totals().busy_ns());
  };
  EXPECT_LT(cores_used(false), 1.1);
  EXPECT_GT(cores_used(true), 3);
}

TEST(SharedMode, ServesPriorityFirst) {
  Stage stage(2);
  scheduling_of(stage).mutable_shared();
  stage.config().set_priority_match("udp port 53");
  offer(stage, "10us", 4 * kMicrosecond, 5000);
  stage.script().tuple_at = [](std::uint64_t i) { return outbound_tuple(i % 500); };
  stage.start();
  const v1::Totals& totals = stage.finish().totals();
  EXPECT_LT(p99_of(totals, "edge", true), 50 * kMicrosecond);
  EXPECT_GT(p99_of(totals, "edge"), kMillisecond);
}

TEST(StealingMode, RelievesACoreThatOwnsEveryShard) {
  Stage stage(4);
  scheduling_of(stage).mutable_stealing();
  offer(stage, "10us", 4 * kMicrosecond, 25'000);
  stage.start();
  stage.submit(stage.plan_on(1));
  const v1::Totals& totals = stage.finish().totals();
  EXPECT_GT(totals.scheduling().steals(), 10'000);
  EXPECT_LT(p99_of(totals, "edge"), kMillisecond);
}

class HermesMode : public testing::TestWithParam<v1::Scheduling::Hermes::Variant> {
 protected:
  // Four cores to lend. One packet in `one_in` is for "small", and the rest for "edge".
  HermesMode() {
    scheduling_of(stage_).mutable_hermes()->set_variant(GetParam());
    stage_.machine.costs.wake = 5000;
    stage_.config().add_chains()->set_name("edge");
    small().set_name("small");
    small().set_match("udp port 53");
  }

  v1::Chain& small() { return *stage_.config().mutable_chains(0); }

  void offer_cores(double cores, unsigned one_in) {
    const auto gap = static_cast<Nanos>(10'000 / cores);
    offer(stage_, "10us", gap, 20 * kMillisecond / gap);
    stage_.script().tuple_at = [one_in](std::uint64_t i) {
      return outbound_tuple(4 * (i % 499) + (i % one_in == 0 ? 0 : 1));
    };
    stage_.start();
  }

  Stage stage_{5};
};

INSTANTIATE_TEST_SUITE_P(EachVariant, HermesMode,
                         testing::Values(v1::Scheduling::Hermes::VARIANT_INDIRECT,
                                         v1::Scheduling::Hermes::VARIANT_SEMI_DIRECT,
                                         v1::Scheduling::Hermes::VARIANT_PRIORITY));

TEST_P(HermesMode, HoldsLittleMoreThanItUses) {
  offer_cores(2, 100);
  const v1::Telemetry& last = stage_.finish();
  const Nanos offered = 2 * 20 * kMillisecond;
  EXPECT_GT(last.totals().scheduling().held_ns(), offered);
  EXPECT_LT(last.totals().scheduling().held_ns(), offered * 13 / 10);
  EXPECT_LT(p99_of(last.totals(), "edge"), 60 * kMicrosecond);
}

TEST_P(HermesMode, TakesGuaranteedCoresFromAnOverloadedChain) {
  small().set_guaranteed_cores(2);
  offer_cores(8, 5);
  const v1::Totals& totals = stage_.finish().totals();
  EXPECT_GT(totals.scheduling().preemptions(), 0);
  EXPECT_LT(p99_of(totals, "small"), 100 * kMicrosecond);
  EXPECT_GT(p99_of(totals, "edge"), 10 * kMillisecond);
}

TEST_P(HermesMode, TakesItsGuaranteesFromTheController) {
  offer_cores(8, 5);
  v1::SubmitPlanRequest request;
  request.add_guarantees(2);
  request.add_guarantees(3);
  EXPECT_THAT(
      [&] { stage_.agent().submit(request); },
      ThrowsMessage<std::invalid_argument>("guarantees: chain 1 can have 0 to 2 cores, not 3"));
  request.set_guarantees(1, 2);
  stage_.agent().submit(request);
  EXPECT_LT(p99_of(stage_.finish().totals(), "small"), 100 * kMicrosecond);
}

TEST_P(HermesMode, DoesNotStarveAChainWithoutAGuarantee) {
  offer_cores(8, 100);
  EXPECT_LT(p99_of(stage_.finish().totals(), "small"), 300 * kMicrosecond);
}

TEST_P(HermesMode, ServesAChainWhenAnotherIsGuaranteedEveryCore) {
  stage_.config().mutable_chains(1)->set_guaranteed_cores(4);
  offer_cores(8, 500);
  EXPECT_LT(p99_of(stage_.finish().totals(), "small"), 400 * kMicrosecond);
}

TEST_P(HermesMode, SharesItsOnlyCoreWithoutThrashing) {
  stage_.config().set_cores(2);
  offer_cores(2, 100);
  const v1::Totals& totals = stage_.finish().totals();
  EXPECT_LT(p99_of(totals, "small"), 400 * kMicrosecond);
  EXPECT_LT(totals.scheduling().preemptions(), 400);
}

TEST_P(HermesMode, GivesAChainNoMoreThanItsMost) {
  stage_.config().mutable_chains(1)->set_max_cores(2);
  offer_cores(4, 1000);
  EXPECT_GT(stage_.finish().time_ns(), 2 * 20 * kMillisecond);
}

TEST(SchedulingLimits, AreRefusedAtTheirPlace) {
  const auto refusal = [](std::uint32_t cores, const std::function<void(Stage&)>& change) {
    Stage stage(cores);
    change(stage);
    try {
      const ChainSet chains(config_from(stage.config()));
    } catch (const ConfigError& error) {
      return std::string(error.what());
    }
    return std::string("accepted");
  };
  EXPECT_EQ(refusal(6, [](Stage& s) { scheduling_of(s).mutable_shared()->set_threads(4); }),
            "rx.threads: must divide worker.cores evenly, but 4 does not divide 6");
  EXPECT_EQ(refusal(1, [](Stage& s) { scheduling_of(s).mutable_hermes(); }),
            "scheduler.dispatchers: must be at least 1 and leave a core to run the chains, but is "
            "1 of 1 cores");
  EXPECT_EQ(refusal(40, [](Stage& s) { scheduling_of(s).mutable_metronome(); }),
            "polling.threads_per_queue: must be from 1 to 1 with 40 cores");
  EXPECT_EQ(refusal(32, [](Stage& s) { scheduling_of(s).mutable_stealing(); }), "accepted");
  EXPECT_THAT(refusal(4,
                      [](Stage& s) {
                        scheduling_of(s).mutable_shared();
                        scheduling_of(s).set_tasks(3);
                      }),
              HasSubstr("scheduler.tasks: this scheduling mode needs 4 tasks"));
  EXPECT_THAT(refusal(33, [](Stage& s) { scheduling_of(s).mutable_stealing(); }),
              HasSubstr("worker.cores: this scheduling mode needs 33 tasks"));
  EXPECT_THAT(refusal(2,
                      [](Stage& s) {
                        scheduling_of(s).mutable_shared()->set_unordered(true);
                        s.add_nat();
                      }),
              HasSubstr("chains.0.functions.0: 'nat' keeps state in each flow"));
  EXPECT_THAT(refusal(3,
                      [](Stage& s) {
                        scheduling_of(s).mutable_hermes();
                        s.config().mutable_chains(0)->set_guaranteed_cores(3);
                      }),
              HasSubstr("chains.0.cores.guaranteed: brings the chains' guaranteed cores to 3"));
}

}  // namespace
}  // namespace flowshift::faults
