// The reflex on the simulator, with no controller after the first plan.
#include <gmock/gmock.h>

#include "tests/faults/stage.h"

namespace flowshift::faults {
namespace {

constexpr std::uint32_t kThreads = 8;

class WithReflex : public testing::TestWithParam<bool> {
 protected:
  WithReflex() {
    if (!GetParam()) stage.machine.nic.reta.reset();
    add_function(*stage.config().mutable_chains(0), "synthetic", {{"cost", "4us"}});
    stage.config().set_priority_match("udp port 53");
    stage.script().tuple_at = [this](std::uint64_t) { return outbound_tuple(random.below(3000)); };
  }

  v1::Plan plan_with_reflex() {
    v1::Plan plan = stage.plan_on(kThreads);
    plan.mutable_reflex()->set_cores(1);
    plan.mutable_reflex()->set_utilisation(0.9);
    plan.mutable_reflex()->set_input_delay_ns(70 * kMicrosecond);
    plan.mutable_reflex()->set_regular_delay_ns(300 * kMicrosecond);
    return plan;
  }

  void start() {
    stage.start();
    stage.submit(plan_with_reflex());
  }

  std::size_t awake_at(Nanos time) {
    stage.run_until(time);
    return stage.shared_state().reflex.threads_in_use().size();
  }

  Random random{1};
  Stage stage{kThreads};
};
INSTANTIATE_TEST_SUITE_P(WithAndWithoutReta, WithReflex, testing::Bool());

TEST_P(WithReflex, ASurgeWakesTheSleepersAndItsEndPutsThemBack) {
  // 50 ms at a tenth of a core, 10 ms at five cores, and a tenth again.
  stage.script().packets = 12'000;
  stage.script().gap_before = [](std::uint64_t index) {
    return index >= 1000 && index < 11'000 ? kMicrosecond : 50 * kMicrosecond;
  };
  start();
  EXPECT_EQ(awake_at(49 * kMillisecond), 1);
  EXPECT_EQ(awake_at(50'250 * kMicrosecond), kThreads);
  EXPECT_EQ(awake_at(68 * kMillisecond), 1);

  const v1::Totals& totals = stage.finish().totals();
  EXPECT_EQ(totals.packets_out(), totals.packets_in());
  EXPECT_EQ(totals.moves().shard() + totals.steering().reta_writes(), 0);
  EXPECT_LT(p99_of(totals, "edge", true), 150 * kMicrosecond);
  EXPECT_LT(p99_of(totals, "edge"), 500 * kMicrosecond);
  // Cores are counted while they are awake: at least five during the surge, and one otherwise.
  EXPECT_GT(totals.core_ns(), (100 + 5 * 10) * kMillisecond);
  EXPECT_LT(totals.core_ns(), (100 + kThreads * 22) * kMillisecond);
}

TEST_P(WithReflex, ASteadyLoadThatFitsWholeCoresPassesNone) {
  stage.script().packets = 60'000;
  stage.script().gap = 3 * kMicrosecond;
  start();
  EXPECT_EQ(awake_at(30 * kMillisecond), 2);
  const Reflex& reflex = stage.shared_state().reflex;
  const auto passes = [&] { return reflex.thread(0).passes.get() + reflex.thread(1).passes.get(); };
  const std::uint64_t settled = passes();
  EXPECT_EQ(awake_at(170 * kMillisecond), 2);
  EXPECT_EQ(passes(), settled);
  EXPECT_EQ(stage.finish().totals().reflex().recruitments(), 0);
}

TEST_P(WithReflex, APlanWithoutOneGivesEachThreadItsOwnCoreBack) {
  stage.script().packets = 1000;
  stage.script().gap = 50 * kMicrosecond;
  start();
  ASSERT_EQ(awake_at(20 * kMillisecond), 1);
  stage.submit(stage.plan_on(kThreads));
  stage.run_until(25 * kMillisecond);
  for (const CoreId core : core_ids(kThreads))
    EXPECT_EQ(stage.shared_state().reflex.thread_of(core), core);
  stage.finish();
}

TEST_P(WithReflex, RefusesBoundsOutOfRange) {
  stage.start();
  const auto refusal = [&](auto change) -> std::string {
    v1::Plan plan = plan_with_reflex();
    change(*plan.mutable_reflex());
    try {
      stage.submit(plan);
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
    return "accepted";
  };
  using testing::StartsWith;
  EXPECT_THAT(refusal([](v1::Reflex& it) { it.set_cores(0); }), StartsWith("reflex.cores"));
  EXPECT_THAT(refusal([](v1::Reflex& it) { it.set_cores(9); }), StartsWith("reflex.cores"));
  EXPECT_THAT(refusal([](v1::Reflex& it) { it.set_utilisation(std::nan("")); }),
              StartsWith("reflex.utilisation"));
  EXPECT_THAT(refusal([](v1::Reflex& it) { it.clear_regular_delay_ns(); }),
              StartsWith("reflex.regular_delay_ns"));
}

}  // namespace
}  // namespace flowshift::faults
