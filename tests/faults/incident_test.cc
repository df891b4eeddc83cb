// Incidents that users of other systems have reported, and a very slow NIC, each staged on the
// simulator with the real engine and agent.
#include <gmock/gmock.h>

#include <set>

#include "tests/faults/stage.h"

namespace flowshift::faults {
namespace {

using testing::Each;
using testing::Gt;

// The parameter is the percentage of the traffic that is in the shard that moves.
class SlowReta : public testing::TestWithParam<unsigned> {
 protected:
  static constexpr Nanos kWrite = 359 * kMillisecond;

  // At 1 Mpps for half a second. The flows of shard 0 take a chain of their own.
  static v1::Totals play(bool moving) {
    Stage stage(2);
    stage.machine.nic.reta = RetaModel{.write = kWrite, .flip = RetaModel::Flip::kAtStart};
    stage.add_nat();
    stage.config().mutable_chains(0)->set_match("udp dst port 443");
    stage.config().add_chains()->set_name("moved");

    std::array<std::vector<Tuple4>, 2> flows;
    const Steering steering(128, true);
    for (std::uint32_t flow = 0; flow < 8000; ++flow) {
      const Tuple4 tuple = outbound_tuple(flow);
      const bool moves = steering.shard_of(tuple) == 0;
      if (moves == (tuple.ports.destination == Be16{53})) flows[moves ? 1 : 0].push_back(tuple);
    }
    Random random(1);
    stage.script().packets = 500'000;
    stage.script().tuple_at = [&](std::uint64_t) {
      const auto& group = flows[random.below(100) < GetParam() ? 1 : 0];
      return group[random.below(std::min<std::size_t>(group.size(), 200))];
    };

    stage.start();
    stage.run_until(20 * kMillisecond);
    v1::Plan plan = stage.plan_on(2);
    plan.set_owners(0, moving ? 1 : 0);
    stage.submit(plan);
    return stage.finish().totals();
  }
};
INSTANTIATE_TEST_SUITE_P(Shares, SlowReta, testing::Values(1, 25, 90));

TEST_P(SlowReta, LosesNothingAndDelaysOtherFlowsByABatchAtMost) {
  const v1::Totals still = play(false);
  const v1::Totals moving = play(true);
  EXPECT_EQ(moving.packets_out(), moving.packets_in());
  EXPECT_EQ(moving.steering().reta_writes(), 1);
  EXPECT_GT(p99_of(moving, "moved"), kWrite * 9 / 10);

  const Costs costs = round_costs();
  const Costs::Lookup& lookup = costs.lookups.front();
  const double batch = costs.poll + lookup.per_batch +
                       kBatch * (costs.receive + lookup.per_packet + costs.functions.at("nat"));
  EXPECT_LE(p99_of(moving, "edge"), p99_of(still, "edge") + batch);
  std::printf("p99 of unmoved flows: %lu ns, and %lu ns during the write; a batch takes %.0f ns\n",
              p99_of(still, "edge"), p99_of(moving, "edge"), batch);
}

// mOS's NAT missed replies on three cores, since it mispredicted their queue.
class Rescaling : public testing::TestWithParam<std::tuple<std::uint32_t, bool>> {};
INSTANTIATE_TEST_SUITE_P(CoresAndHashes, Rescaling,
                         testing::Combine(testing::Values(1, 2, 3, 5, 7), testing::Bool()));

TEST_P(Rescaling, BetweenRequestsAndRepliesStillTranslatesEveryReply) {
  constexpr std::uint32_t kHandshakes = 1000;
  const auto [cores, foreign_hash] = GetParam();
  Stage stage(8);
  stage.machine.nic.reta->foreign_hash = foreign_hash;
  stage.add_nat();
  Script& script = stage.script();
  script.packets = 2 * kHandshakes;
  script.gap = 20 * kMicrosecond;
  script.tuple_at = [&](std::uint64_t index) {
    return index < kHandshakes ? outbound_tuple(index)
                               : script.sent.at(index - kHandshakes).reversed();
  };
  stage.start();
  stage.submit(stage.plan_on(cores));
  stage.run_until(kHandshakes * script.gap);
  stage.submit(stage.plan_on(cores % 7 + 1));
  EXPECT_EQ(stage.finish().totals().flows(), kHandshakes);

  std::set<std::uint32_t> answered;
  for (const Tuple4& tuple : script.sent) {
    const std::uint32_t flow = tuple.destination.value() - 0x0a000000;
    if (flow < kHandshakes && tuple == outbound_tuple(flow).reversed()) answered.insert(flow);
  }
  EXPECT_EQ(answered.size(), kHandshakes);
}

// FastClick once left its redirection table all zeros.
TEST(Placement, SixteenCoresAllGetTrafficAndEachRunsWhatThePlanSays) {
  constexpr std::uint32_t kCores = 16;
  Stage stage(kCores);
  stage.script().packets = 4096;
  stage.script().tuple_at = [](std::uint64_t flow) { return outbound_tuple(flow); };
  stage.start();
  const v1::Telemetry& last = stage.finish();

  std::vector<std::uint64_t> planned(kCores);
  for (int shard = 0; shard < last.shards_size(); ++shard) {
    planned[last.plan().owners(shard)] += last.shards(shard).flows();
  }
  EXPECT_THAT(planned, Each(Gt(4096 / kCores / 2)));
  for (CoreId core = 0; core < kCores; ++core) {
    EXPECT_EQ(stage.shared_state().queue(core).packets.get(), planned[core]);
    EXPECT_EQ(stage.shared_state().core_context(core).stats.executed.get(), planned[core]);
  }
}

// openNetVM leaked the buffers that were queued for a stopped function.
TEST(Scaling, OutAndInAThousandTimesOnSixteenBuffersReturnsEveryOne) {
  Stage stage(4);
  stage.machine.paced = false;
  stage.config().set_shards(4);
  stage.config().set_ring_size(16);
  add_function(*stage.config().mutable_chains(0), "synthetic", {{"cost", "20us"}});
  stage.script().packets = 800'000;
  stage.script().gap = 0;
  stage.script().tuple_at = [](std::uint64_t index) { return outbound_tuple(index % 61); };
  stage.start();
  for (std::uint32_t change = 0; change < 2000; ++change) {
    stage.submit(stage.plan_on(change % 2 == 0 ? 1 : 4));
    stage.run_until((change + 1) * 3 * kMillisecond);
  }
  const v1::Totals& totals = stage.finish().totals();
  EXPECT_EQ(totals.moves().shard(), 3 * 2000);
  EXPECT_EQ(totals.packets_out(), totals.packets_in());
}

// openNetVM's totals disagreed after a replay. finish() does the sum.
TEST(Overload, OfASixtyFourSlotRingIsCountedExactly) {
  Stage stage(2);
  stage.machine.nic = {};
  stage.config().set_ring_size(64);
  add_function(*stage.config().mutable_chains(0), "synthetic", {{"cost", "5us"}});
  stage.script().packets = 50'000;
  stage.script().tuple_at = [](std::uint64_t index) { return outbound_tuple(index % 500); };
  stage.start();
  v1::Plan plan = stage.plan_on(1);
  plan.mutable_thresholds()->Resize(plan.owners_size(), kSlices);
  (*plan.mutable_offloaders())[0] = 1;
  stage.submit(plan);
  EXPECT_GT(stage.finish().totals().dropped().at("ring_full"), 35'000);
}

}  // namespace
}  // namespace flowshift::faults
