// What keeps packets back on purpose: the Reframer, and back-pressure.
#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"

namespace flowshift::test::flow_control {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr Nanos kHoldTime = 64 * kMicrosecond;

Config reframing(ReframerConfig reframer = {}, std::size_t cores = 1) {
  Config config = config_of({{"monitor"}}, cores);
  config.reframer = reframer;
  return config;
}

std::vector<std::size_t> order_of(const Rig& rig) {
  std::vector<std::size_t> numbers;
  for (const auto& departure : rig.host.sent) numbers.push_back(departure.number);
  return numbers;
}

void poll_after(Rig& rig, Nanos wait) {
  rig.host.clock += wait;
  rig.host.poll(0);
}

// Offers windows of 32 interleaved flows with eight packets each, and a packet at every poll.
// Returns the longest that a packet was inside.
Nanos play_windows(Rig& rig, Nanos poll_period) {
  constexpr std::size_t kPackets = std::size_t{10} * 32 * 8;
  Nanos longest = 0;
  for (std::size_t poll = 0, seen = 0; seen < kPackets && poll < 2 * kPackets; ++poll) {
    if (poll < kPackets) rig.host.offer(udp_from(1 + poll % 32));
    rig.host.poll(0);
    for (; seen < rig.host.sent.size(); ++seen) {
      longest = std::max(longest, (poll - rig.host.sent[seen].number) * poll_period);
    }
    rig.host.clock += poll_period;
  }
  EXPECT_EQ(rig.host.sent.size(), kPackets);
  return longest;
}

TEST(Reframer, InterleavedFlowsTakeFarFewerLookupsInOrderAndInTime) {
  constexpr Nanos kPollPeriod = kHoldTime / 256 + 1;
  Rig usual(config_of({{"monitor"}}));
  Rig rig(reframing());
  EXPECT_EQ(play_windows(usual, kPollPeriod), 0);
  const Nanos longest = play_windows(rig, kPollPeriod);
  EXPECT_GE(longest, kHoldTime);
  EXPECT_LE(longest, kHoldTime + kPollPeriod);
  EXPECT_EQ(usual.host.lookups, 2560);
  EXPECT_EQ(rig.host.lookups, 2560 / 8);

  std::array<std::size_t, 32> next{};
  for (const std::size_t number : order_of(rig)) ASSERT_EQ(number / 32, next[number % 32]++);
  EXPECT_EQ(rig.counts("edge/monitor"), usual.counts("edge/monitor"));
}

TEST(Reframer, AWindowThatComesAtOnceTakesAQuarterOfTheLookups) {
  Rig rig(reframing());
  for (std::size_t i = 0; i < 256; ++i) rig.host.offer(udp_from(1 + i % 32));
  rig.idle_for(kMillisecond);
  EXPECT_EQ(rig.host.sent.size(), 256);
  EXPECT_EQ(rig.host.lookups, 64);
}

TEST(Reframer, ItKeepsNoMoreThanAMoveCanFlush) {
  Config config = reframing({}, 2);
  config.ring_size = 256;
  config.priority_match = "udp port 53";
  Rig rig(config);
  for (std::size_t flow = 1000; flow < 2000; ++flow) rig.pass(udp_from(flow));
  rig.aim_for({.owner = 1});
  rig.run();
  EXPECT_EQ(rig.host.sent.size(), 1000);
}

TEST(Reframer, ALonePacketLeavesAtTheTimeoutAndTheCoreWakesForIt) {
  Rig rig(reframing());
  rig.host.offer(udp_from(1));
  poll_after(rig, 0);
  poll_after(rig, kHoldTime - 1);
  EXPECT_THAT(order_of(rig), IsEmpty());
  EXPECT_EQ(rig.engine.core(0).next_poll(), kHoldTime);
  poll_after(rig, 1);
  EXPECT_THAT(order_of(rig), ElementsAre(0));
}

TEST(Reframer, AFullBurstLeavesAtOnceWithBothDirectionsInOrder) {
  Rig rig(reframing({.burst = 3}));
  const Datagram request;
  for (const Bytes& frame :
       {request.frame(), udp_from(1), request.reversed().frame(), request.frame()}) {
    rig.host.offer(frame);
  }
  poll_after(rig, 0);
  EXPECT_THAT(order_of(rig), ElementsAre(0, 2, 3));
}

TEST(Reframer, PriorityFlowsSkipIt) {
  Config config = reframing();
  config.priority_match = "udp port 53";
  Rig rig(config);
  for (const std::uint16_t port : {80, 53, 53}) rig.host.offer(udp_from(1, port));
  rig.run();
  EXPECT_THAT(order_of(rig), ElementsAre(1, 2));
}

TEST(Reframer, WhenItIsFullTheOldestRunLeavesEarly) {
  Rig rig(reframing({.capacity = 64}));
  for (std::size_t flow = 1; flow <= 66; ++flow) rig.host.offer(udp_from(flow));
  rig.run();
  EXPECT_THAT(order_of(rig), ElementsAre(0, 1));
  EXPECT_THAT(rig.drops(), IsEmpty());
}

TEST(Reframer, ItEmptiesBeforeAShardMoves) {
  Rig rig(reframing({}, 2));
  rig.host.offer(udp_from(1));
  rig.run();
  rig.aim_for({.owner = 1});
  rig.run();
  EXPECT_THAT(order_of(rig), ElementsAre(0));
  rig.host.offer(udp_from(1));
  rig.idle_for(kMillisecond);
  ASSERT_THAT(order_of(rig), ElementsAre(0, 1));
  EXPECT_EQ(rig.host.sent[1].core, 1);
}

TEST(Reframer, AFlowDoesNotExpireWhileItsPacketsWait) {
  Config config = reframing({.timeout = 10 * kMillisecond});
  config.flow_timeout = kMillisecond;
  Rig rig(config);
  rig.host.offer(udp_from(1));
  rig.run();
  rig.idle_for(8 * kMillisecond);
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 1);
  rig.idle_for(8 * kMillisecond);
  EXPECT_THAT(order_of(rig), ElementsAre(0));
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 0);
}

TEST(Batches, ALonePacketLeavesInThePollThatReadsIt) {
  Rig rig(config_of({{"monitor"}}));
  rig.host.offer(udp_from(1));
  rig.host.poll(0);
  EXPECT_THAT(order_of(rig), ElementsAre(0));
}

TEST(Backpressure, PacketsThatWaitOnPurposeDoNotStopReception) {
  Config config = config_of({{"firewall", R"({"default": "allow"})"}});
  config.ring_size = 256;
  config.backpressure = true;
  for (const bool are_orphans : {false, true}) {
    config.reframer = are_orphans ? std::nullopt : std::optional(ReframerConfig());
    Rig rig(config);
    for (std::uint16_t i = 1; i <= 1000; ++i) {
      rig.host.offer(are_orphans ? Datagram{.id = i, .fragment = 10}.frame() : udp_from(i));
    }
    rig.run();
    EXPECT_THAT(rig.host.waiting(), testing::SizeIs(0)) << are_orphans;
  }
}

TEST(Backpressure, PacketsWaitInThePortWhileACoreIsStalled) {
  constexpr std::size_t kPackets = 3000;
  for (const bool backpressure : {false, true}) {
    for (const ShardAssignment& route :
         {ShardAssignment{.owner = 1}, ShardAssignment{.offloader = 1, .threshold = kSlices}}) {
      Config config = config_of({{"monitor"}}, 2);
      config.ring_size = 64;
      config.backpressure = backpressure;
      Rig rig(config, route);
      rig.host.faults(1).stalled = true;
      for (std::size_t i = 0; i < kPackets; ++i) rig.host.offer(udp_from(1 + i % 7));
      for (int poll = 0; poll < 100; ++poll) rig.host.poll(0);
      EXPECT_EQ(rig.host.waiting().size() > kPackets / 2, backpressure);

      rig.host.faults(1).stalled = false;
      rig.idle_for(10 * kMillisecond);
      EXPECT_EQ(rig.host.sent.size() == kPackets, backpressure);
      EXPECT_EQ(rig.host.sent.size() + rig.host.discarded, kPackets);
      EXPECT_TRUE(std::ranges::is_sorted(order_of(rig)));
    }
  }
}

}  // namespace
}  // namespace flowshift::test::flow_control
