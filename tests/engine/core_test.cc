// Cores on a hand-set clock: hand-offs step by step, classes, expiry and drops.
#include <gmock/gmock.h>

#include <cstdlib>
#include <new>

#include "tests/engine/support/rig.h"
#include "workers/sched/scheduler.h"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define FLOWSHIFT_COUNTS_ALLOCATIONS
namespace {
std::size_t allocations = 0;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
#endif

namespace flowshift::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr ShardAssignment kOffloadAll{.offloader = 1, .threshold = kSlices};

Config plain(std::size_t cores) { return config_of({{"monitor"}}, cores); }

Config with_classes(std::size_t cores) {
  Config config = config_of({{"synthetic", R"({"cost": "1us"})"}}, cores);
  config.priority_match = "udp port 53";
  return config;
}

ShardAssignment pinning(const Rig& rig, const Bytes& frame, CoreId core) {
  Layout layout{};
  parse(frame, frame.size(), layout);
  const FlowId flow =
      flow_id_of(rig.shared_state().hasher(tuple4_of(frame.data(), layout), layout.protocol));
  return {.pin_slots = {{{.flow = flow, .core = core}}}, .pin_count = 1};
}

// Each packet's number and the core that sent it, in the order in which they left.
std::vector<std::pair<int, int>> departures(const Rig& rig) {
  std::vector<std::pair<int, int>> list;
  list.reserve(rig.host.sent.size());
  for (const auto& each : rig.host.sent) list.emplace_back(each.number, each.core);
  return list;
}

void offer(Rig& rig, int count, const Bytes& frame = udp_from(1)) {
  for (int i = 0; i < count; ++i) rig.host.offer(frame);
}

// The engine's books and the host's agree, and no packet is left inside.
void expect_drops(const Rig& rig, const Counts& drops) {
  std::uint64_t dropped = 0;
  for (const auto& [reason, count] : drops) dropped += count;
  EXPECT_EQ(rig.drops(), drops);
  EXPECT_EQ(rig.host.discarded, dropped);
  EXPECT_EQ(rig.total(&CoreStats::dropped), dropped);
  EXPECT_EQ(rig.total(&CoreStats::packets_out), rig.host.sent.size());
  EXPECT_EQ(rig.host.sent.size() + dropped, rig.host.frames.size());
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

TEST(Handoff, AShardMovesInFiveSteps) {
  Rig rig(plain(3), {.owner = 1});
  rig.aim_for({.owner = 2});
  offer(rig, 1);
  rig.host.poll(0);  // The reader forwards to the old owner.
  rig.host.poll(2);  // The new owner holds, and tells the reader to switch.
  rig.host.poll(0);  // The reader switches, and marks the old path.
  offer(rig, 1);
  rig.host.poll(0);
  rig.host.poll(2);
  EXPECT_THAT(departures(rig), IsEmpty());

  rig.host.poll(1);  // The old owner finishes its packet, fences and grants.
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 1)));
  rig.run();  // The new owner releases.
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 1), Pair(1, 2)));
  EXPECT_EQ(rig.total(&CoreStats::flows), 1) << "the flow's entry moved with its shard";
  EXPECT_EQ(rig.coordinator.moves().shard, 1);
}

TEST(Handoff, EveryKindWaitsForAStalledOldExecutor) {
  const ShardAssignment pinned = pinning(Rig(plain(1)), udp_from(1), 1);
  const struct {
    const char* name;
    ShardAssignment from;
    ShardAssignment to;
    int new_executor;
  } cases[] = {
      {"shard move", {.owner = 1}, {.owner = 2}, 2},
      {"shard move to its reader", {.owner = 1}, {.owner = 0}, 0},
      {"move of an offloaded shard", kOffloadAll, {.owner = 2}, 2},
      {"ratio", kOffloadAll, {}, 0},
      {"link", kOffloadAll, {.offloader = 2, .threshold = kSlices}, 2},
      {"pin lifted", pinned, {}, 0},
      {"pin changed", pinned, pinning(Rig(plain(1)), udp_from(1), 2), 2},
  };
  for (const auto& each : cases) {
    SCOPED_TRACE(each.name);
    Rig rig(plain(3), each.from);
    rig.host.faults(1).stalled = true;
    rig.pass(udp_from(1));
    rig.aim_for(each.to);
    rig.run();
    rig.pass(udp_from(1));
    rig.idle_for(kSecond);
    EXPECT_THAT(departures(rig), IsEmpty());
    EXPECT_FALSE(rig.coordinator.is_settled());

    rig.host.faults(1).stalled = false;
    rig.run();
    EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 1), Pair(1, each.new_executor)));
    EXPECT_TRUE(rig.coordinator.is_settled());
  }
}

TEST(Handoff, OnlyReroutedFlowsWaitAndOnlyUntilEarlierPacketsAreOnTheWire) {
  Rig rig(plain(2));
  rig.host.faults(0).wire_is_slow = true;
  rig.pass(udp_from(1));
  rig.aim_for(pinning(rig, udp_from(1), 1));
  rig.pass(udp_from(1));
  rig.pass(udp_from(2));
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 0), Pair(2, 0)));

  rig.host.faults(0).wire_is_slow = false;
  rig.run();
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 0), Pair(2, 0), Pair(1, 1)));
  EXPECT_EQ(rig.coordinator.moves().flow, 1);
}

TEST(Handoff, AMoveNeedsTheMarkOfEveryReader) {
  Rig rig(plain(3), {}, {0, 1});
  rig.host.faults(1).stalled = true;
  rig.host.offer(udp_from(1), 1);
  rig.aim_for({.owner = 2});
  rig.run();
  EXPECT_FALSE(rig.coordinator.is_settled());

  rig.host.faults(1).stalled = false;
  rig.run();
  rig.host.offer(udp_from(1), 1);
  rig.run();
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 0), Pair(1, 2)));
}

TEST(Handoff, AQueueChangesReaderOnlyAfterItsForwardedPacketsAreTaken) {
  Rig rig(plain(3), {.owner = 1}, {2});
  rig.host.faults(1).stalled = true;
  rig.pass(udp_from(1));
  rig.aim_for_readers({0});
  rig.pass(udp_from(1));
  EXPECT_EQ(rig.host.waiting().size(), 1);

  rig.host.faults(1).stalled = false;
  rig.run();
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 1), Pair(1, 1)));
  EXPECT_EQ(rig.coordinator.moves().queue, 1);
}

TEST(Handoff, ANewGoalWaitsForTheRunningMoveAndReplacesOlderGoals) {
  Rig rig(plain(3));
  rig.aim_for({.owner = 1});
  rig.aim_for({.owner = 2});
  rig.aim_for({.owner = 0});
  offer(rig, 500);
  rig.run();
  EXPECT_EQ(rig.coordinator.moves().shard, 2);
  EXPECT_EQ(rig.coordinator.cores_in_use().size(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(departures(rig)));
  expect_drops(rig, {});
}

TEST(Handoff, MarkersGetThroughAFullRing) {
  Config config = config_of({}, 2, 64);
  config.ring_size = 8;
  Rig rig(config, kOffloadAll);
  rig.host.faults(1).stalled = true;
  offer(rig, 20);
  rig.run();
  rig.aim_for({.owner = 0});
  rig.run();
  rig.host.faults(1).stalled = false;
  rig.run();
  EXPECT_EQ(rig.coordinator.moves().ratio, 64);
  expect_drops(rig, {{"ring_full", 12}});
}

TEST(Classes, PriorityOvertakesRegularUnlessFirstComeIsFirstServed) {
  for (const bool in_turn : {false, true}) {
    Config config = with_classes(1);
    config.first_come_first_served = in_turn;
    Rig rig(config);
    offer(rig, 100);
    offer(rig, 1, udp_from(1, 53));
    rig.run();
    EXPECT_EQ(rig.host.sent.front().number, in_turn ? 0 : 100);
    expect_drops(rig, {});
  }
}

TEST(Classes, RegularPacketsAreServedAtEveryPollOfAPriorityFlood) {
  Rig rig(with_classes(1));
  offer(rig, 10);
  offer(rig, 5000, udp_from(1, 53));
  for (int poll = 0; poll < 10; ++poll) rig.host.poll(0);
  EXPECT_THAT(rig.host.waiting(), testing::Not(IsEmpty()));
  EXPECT_THAT(departures(rig), testing::Contains(Pair(9, 0)));
}

TEST(Classes, ACheapChainSendsAllThatItReadsOfAFlood) {
  Config config = plain(1);
  config.priority_match = "udp port 53";
  Rig rig(config);
  offer(rig, 4 * config.ring_size);
  offer(rig, 1, udp_from(1, 53));
  rig.run();
  expect_drops(rig, {});
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

TEST(Classes, PriorityFlowsAreNeverOffloaded) {
  Rig rig(with_classes(2), kOffloadAll);
  rig.pass(udp_from(1));
  rig.pass(udp_from(1, 53));
  EXPECT_THAT(departures(rig), ElementsAre(Pair(0, 1), Pair(1, 0)));
  EXPECT_EQ(rig.total(&CoreStats::offloaded), 1);
}

TEST(Classes, AMoveWaitsForParkedRegularPackets) {
  Rig rig(with_classes(2));
  offer(rig, 1000);
  rig.host.poll(0);
  rig.aim_for({.owner = 1});
  rig.run();
  EXPECT_TRUE(std::ranges::is_sorted(departures(rig)));
  EXPECT_EQ(rig.host.sent.back().core, 1);
  expect_drops(rig, {});
}

TEST(Expiry, AFlowEndsAfterItsTimeoutUnlessAPacketRenewsIt) {
  Config config = plain(1);
  config.flow_timeout = kSecond;
  Rig rig(config);
  rig.pass(udp_from(1));
  rig.pass(udp_from(2));
  rig.idle_for(990 * kMillisecond);
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 2);
  rig.pass(udp_from(2));
  rig.idle_for(500 * kMillisecond);
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 1);
}

TEST(Expiry, AFlowStaysWhileItsPacketIsQueuedOnAnotherCore) {
  Rig rig(plain(2), kOffloadAll);
  rig.host.faults(1).stalled = true;
  rig.pass(udp_from(1));
  rig.idle_for(kHour);
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 1);
  rig.host.faults(1).stalled = false;
  rig.idle_for(kMinute);
  EXPECT_EQ(rig.shared_state().shard(0).table.size(), 0);
}

TEST(Drops, MalformedAndUnmatchedPacketsAreNamedAndOtherProtocolsPass) {
  Config config = plain(1);
  config.chains[0].match = "tcp";
  Rig rig(config);
  rig.pass(first(udp_from(1), 20));
  rig.pass(udp_from(1));
  EXPECT_EQ(rig.pass(arp_frame()), arp_frame());
  expect_drops(rig, {{"malformed", 1}, {"no_chain", 1}});
}

TEST(Order, PriorityPacketsLeaveAMovedShardsHoldBeforeItsRegularOnes) {
  Config config = config_of({}, 2);
  config.priority_match = "src port 7";
  Rig rig(config, {.owner = 1});
  rig.aim_for({.owner = 0});
  constexpr std::size_t kRegular = 20 * kBatch;
  for (std::size_t i = 0; i < kRegular; ++i) rig.host.offer(udp_from(1), 0);
  const std::size_t urgent = rig.host.offer(udp_from(7), 0);
  while (rig.host.poll(0)) {
  }
  ASSERT_TRUE(rig.host.sent.empty());
  for (int turn = 0; turn < 4; ++turn) rig.host.poll(1);
  rig.host.poll(0);
  rig.host.offer(udp_from(1), 0);
  rig.run();
  ASSERT_EQ(rig.host.sent.size(), kRegular + 2);
  EXPECT_EQ(rig.host.sent.front().number, urgent);
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

TEST(Order, OneCoreKeepsFramesThatAreNotIpInTheirPlace) {
  Rig rig(plain(1));
  for (const Bytes& frame : {udp_from(1), arp_frame(), udp_from(2)}) rig.host.offer(frame, 0);
  rig.run();
  ASSERT_EQ(rig.host.sent.size(), 3);
  for (std::size_t i = 0; i < 3; ++i) EXPECT_EQ(rig.host.sent[i].number, i);
}

TEST(Drops, TheFlowLimitIsExactOverAllShardsAndSparesOpenFlows) {
  Config config = config_of({}, 1, 16);
  config.max_flows = 10;
  Rig rig(config);
  for (int port = 1; port <= 13; ++port) rig.pass(udp_from(port));
  EXPECT_EQ(rig.pass(udp_from(10)), udp_from(10));
  expect_drops(rig, {{"flow_limit", 3}});
}

TEST(Drops, AFullHoldBuffer) {
  Config config = plain(2);
  config.hold_size = 8;
  Rig rig(config, {.owner = 1});
  rig.host.faults(1).stalled = true;
  rig.aim_for({.owner = 0});
  offer(rig, 20);
  rig.run();
  rig.host.faults(1).stalled = false;
  rig.run();
  expect_drops(rig, {{"hold_full", 12}});
}

TEST(Drops, AFullClassQueue) {
  Config config = with_classes(1);
  config.ring_size = 8;
  Rig rig(config);
  offer(rig, 20);
  offer(rig, 5, udp_from(1, 53));
  rig.run();
  expect_drops(rig, {{"class_queue_full", 12}});
}

TEST(Drops, AFullTransmitQueue) {
  Rig rig(plain(1));
  rig.host.faults(0).transmit_room = 8;
  offer(rig, 20);
  rig.run();
  expect_drops(rig, {{"tx_queue_full", 12}});
}

TEST(OrderCheck, CatchesASwapWithinAFlowAndDirectionOnly) {
  const auto reordered_by_swapping = [](const Bytes& other) {
    Rig rig(plain(1));
    rig.host.offer(udp_from(5000));
    rig.host.offer(other);
    std::swap(rig.host.waiting()[0], rig.host.waiting()[1]);
    rig.run();
    return rig.total(&CoreStats::reordered);
  };
  EXPECT_EQ(reordered_by_swapping(udp_from(5000)), 1);
  EXPECT_EQ(reordered_by_swapping(udp_from(5001)), 0);
  EXPECT_EQ(reordered_by_swapping(Datagram().reversed().frame()), 0);
}

#ifdef FLOWSHIFT_COUNTS_ALLOCATIONS
TEST(PacketPath, NeverAllocatesToOpenMoveOffloadOrExpireFlows) {
  Config config = config_of(
      {{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"}, {"monitor"}}, 3, 2);
  config.priority_match = "udp port 53";
  Rig rig(config);
  for (int port = 1; port <= 3000; ++port) rig.host.offer(udp_from(port));
  rig.aim_for({.owner = 2, .offloader = 1, .threshold = 128});

  const std::size_t before = allocations;
  rig.run();
  rig.idle_for(kHour);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(rig.counts("edge/nat").at("mappings_ended"), 3000);
}

// No thread rests, and every core is notified before each round.
class RestlessThreads final : public Threads {
 public:
  explicit RestlessThreads(const MemoryHost& host) : host_(&host) {}
  Nanos now() override { return host_->clock; }
  void wake(ThreadId /*thread*/) override {}
  Nanos timer_lateness() override { return 0; }

 private:
  const MemoryHost* host_;
};

TEST(PacketPath, NeverAllocatesUnderAScheduler) {
  using enum SchedulingConfig::Mode;
  for (const SchedulingConfig& scheduling : std::vector<SchedulingConfig>{
           {.mode = kMetronome},
           {.mode = kStealing},
           {.mode = kShared, .group = 2, .unordered = true},
           {.mode = kHermes, .dispatchers = 2},
           {.mode = kHermes, .dispatchers = 2, .variant = SchedulingConfig::Variant::kPriority}}) {
    Config config = config_of({{"synthetic", R"({"cost": "1us"})"}}, 4, 8);
    config.scheduling = scheduling;
    lay_out_cores(config);
    Rig rig(config);
    RestlessThreads threads(rig.host);
    const auto scheduler = make_scheduler(rig.engine, threads);
    for (int port = 1; port <= 1000; ++port) rig.host.offer(udp_from(port));
    rig.aim_for({.owner = 1});

    const std::size_t before = allocations;
    for (int round = 0; round < 2000; ++round, rig.host.clock += kMicrosecond) {
      rig.shared_state().tasks.tasks().for_each([&](CoreId task) { scheduler->notify(task); });
      for (const ThreadId thread : core_ids(config.scheduling.threads)) scheduler->turn(thread);
    }
    EXPECT_EQ(allocations, before);
    EXPECT_EQ(rig.host.sent.size(), 1000);
  }
}
#endif

TEST(Wake, WorkForACoreWakesTheThreadThatPollsIt) {
  Rig rig(config_of({}, 2));
  rig.run();
  ASSERT_TRUE(rig.host.is_asleep(0));
  rig.engine.shared_state().reflex.pass(1, 0);
  rig.shared_state().wake(1);
  EXPECT_FALSE(rig.host.is_asleep(0));
}

}  // namespace
}  // namespace flowshift::test
