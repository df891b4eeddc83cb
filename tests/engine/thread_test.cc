// Real threads, for ThreadSanitizer to watch. What the tests share between cores is plain memory
// wherever the engine promises to order the accesses.
#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <numeric>
#include <ranges>
#include <thread>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"
#include "workers/nf/function.h"
#include "workers/sched/core_thread.h"
#include "workers/tools/rig/claim_race.h"

namespace flowshift::test {
namespace {

constexpr std::size_t kCores = 4;
constexpr std::size_t kShards = 8;
constexpr std::size_t kQueues = 3;
constexpr std::size_t kFlows = 96;
constexpr std::size_t kPackets = 20'000;

// What a packet's buffer handle points to.
struct Buffer {
  Bytes frame;
  std::size_t flow;
  std::uint32_t place_in_flow;
  int departures = 0;
};

class Sequence {
 public:
  struct FlowState {
    std::uint32_t next;
  };
  struct ShardState {
    std::uint64_t openings;
  };

  explicit Sequence(Setup& setup) : out_of_turn_(setup.drop_reason("out_of_turn")) {
    setup.allow_lines();
  }

  // A second writer to the shard would be a race.
  Verdict open(Opening& /*opening*/, FlowState& /*flow*/, ShardState& shard) const {
    ++shard.openings;
    return Verdict::kForward;
  }

  Verdict process(Packet& packet, FlowState& flow, Context& /*context*/) const {
    return static_cast<Buffer*>(packet.buffer)->place_in_flow == flow.next++ ? Verdict::kForward
                                                                             : out_of_turn_;
  }

 private:
  Verdict out_of_turn_;
};

const Registration<Sequence> kSequence("sequence");

// Packets for the NAT's address that nobody asked for. Each makes its shard's owner try an insert,
// which is how one VPP worker came to write in another's table.
bool is_stranger(std::size_t flow) { return flow % 8 == 5; }

Bytes unsolicited(std::size_t flow) {
  return Datagram{.source = "192.0.2.9",
                  .destination = "203.0.113.1",
                  .destination_port = static_cast<std::uint16_t>(2000 + flow)}
      .frame();
}

// Strangers have an outer tag that nobody was given.
Bytes from_subscriber(std::size_t flow) {
  return Datagram{.link = words({0x88a8, is_stranger(flow) ? 2U : 1U, 0x8100, 1 + flow, 0x0800})}
      .frame();
}

struct Traffic {
  struct Queue {
    std::vector<Buffer*> buffers;
    std::atomic<std::size_t> arrived{0};
    std::size_t read = 0;
  };

  Traffic(Random& random, bool is_shaped) {
    std::array<std::uint32_t, kFlows> lengths{};
    std::vector<Bytes> frames;
    for (std::size_t flow = 0; flow < kFlows; ++flow)
      frames.push_back(is_shaped           ? from_subscriber(flow)
                       : is_stranger(flow) ? unsolicited(flow)
                                           : udp_from(1 + flow, flow % 7 == 0 ? 53 : 80));
    while (buffers.size() < kPackets) {
      const std::size_t flow = random.below(1 + random.below(kFlows));
      buffers.push_back({.frame = frames[flow], .flow = flow, .place_in_flow = lengths[flow]++});
      queues[flow % kQueues].buffers.push_back(&buffers.back());
    }
  }

  bool keeps_order = true;
  std::deque<Buffer> buffers;
  std::array<Queue, kQueues> queues;
  std::array<std::uint32_t, kFlows> sent_in_order{};
  std::atomic<std::size_t> departed{0};
};

class TrafficIo final : public ThreadIo {
 public:
  explicit TrafficIo(Traffic& traffic) : traffic_(&traffic) {}

  std::size_t receive(QueueId id, std::span<Packet> packets) override {
    Traffic::Queue& queue = traffic_->queues[id];
    const std::size_t count =
        std::min(packets.size(), queue.arrived.load(std::memory_order_relaxed) - queue.read);
    for (Packet& packet : packets.first(count)) {
      Buffer& buffer = *queue.buffers[queue.read++];
      const auto length = static_cast<std::uint32_t>(buffer.frame.size());
      packet = {.buffer = &buffer,
                .data = buffer.frame.data(),
                .sequence = sequence_number(id, queue.read),
                .length = length,
                .wire_length = length};
    }
    return count;
  }

  std::size_t transmit(const TxBatch& packets) override {
    for (const Packet* packet : packets) {
      const auto& buffer = *static_cast<Buffer*>(packet->buffer);
      std::uint32_t& in_order = traffic_->sent_in_order[buffer.flow];
      if (traffic_->keeps_order && buffer.place_in_flow == in_order) ++in_order;
      discard(*packet);
    }
    return packets.size();
  }

  void discard(const Packet& packet) override {
    ++static_cast<Buffer*>(packet.buffer)->departures;
    traffic_->departed.fetch_add(1, std::memory_order_relaxed);
  }

  Nanos next_arrival(QueueId /*queue*/) override { return kNever; }

 private:
  Traffic* traffic_;
};

Placement random_placement(Random& random, const std::vector<FlowId>& flows, std::size_t cores) {
  const auto any_core = [&] { return static_cast<CoreId>(random.below(cores)); };
  Placement placement;
  while (placement.readers.size() < kQueues) placement.readers.push_back(any_core());
  while (placement.routes.size() < kShards) {
    ShardAssignment& route = placement.routes.emplace_back(ShardAssignment{.owner = any_core()});
    route.threshold = random.below(3) * kSlices / 2;
    if (route.threshold != 0) route.offloader = (route.owner + 1 + random.below(cores - 1)) % cores;
    route.pin_slots[route.pin_count++] = {.flow = flows[random.below(flows.size())],
                                          .core = any_core()};
  }
  return placement;
}

struct Setting {
  const char* name;
  SchedulingConfig scheduling;
  const char* priority_match = "udp port 53";
  bool is_shaped = false;
  bool is_cached = false;
  bool has_reflex = false;
};

class Churn : public testing::TestWithParam<Setting> {};

using enum SchedulingConfig::Mode;
using Discipline = SchedulingConfig::Discipline;
using Variant = SchedulingConfig::Variant;

INSTANTIATE_TEST_SUITE_P(
    InEveryMode, Churn,
    testing::ValuesIn<Setting>({
        {"WithoutClasses", {}, ""},
        {"WithClasses", {}},
        {"Cached", {}, "", false, true},
        {"CachedUnderMetronome",
         {.mode = kMetronome, .vacation = 20 * kMicrosecond},
         "",
         false,
         true},
        {.name = "WithTheReflex", .has_reflex = true},
        {.name = "CachedWithTheReflex",
         .priority_match = "",
         .is_cached = true,
         .has_reflex = true},
        {"Shaped", {}, "", true},
        {"ShapedAndStolen", {.mode = kStealing}, "", true},
        {"Metronome", {.mode = kMetronome, .vacation = 20 * kMicrosecond}},
        {"Shared", {.mode = kShared, .group = 2}},
        {"SharedWithoutOrder", {.mode = kShared, .group = 2, .unordered = true}},
        {"Stealing", {.mode = kStealing}},
        {"DispatchedToOwnQueues", {.mode = kDispatcher, .dispatchers = 2}, ""},
        {"DispatchedToOneQueue",
         {.mode = kDispatcher, .dispatchers = 2, .discipline = Discipline::kCentral}},
        {"DispatchedAndStolen",
         {.mode = kDispatcher, .dispatchers = 2, .discipline = Discipline::kStealing}},
        {"HermesIndirect", {.mode = kHermes, .dispatchers = 2, .interval = 50 * kMicrosecond}},
        {"HermesSemiDirect", {.mode = kHermes, .dispatchers = 2, .variant = Variant::kSemiDirect}},
        {"HermesPriority", {.mode = kHermes, .dispatchers = 2, .variant = Variant::kPriority}},
    }),
    [](const auto& each) { return each.param.name; });

Config churned_config(const Setting& setting) {
  Config config = config_of({{"sequence"},
                             {"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1"})"},
                             {"monitor"}},
                            kCores, kShards);
  if (setting.is_cached) config.chains[0].functions.erase(config.chains[0].functions.begin());
  config.scheduling = setting.scheduling;
  if (config.scheduling.unordered)
    config.chains[0].functions = {{"synthetic", R"({"randoms": 9})"}};
  if (config.scheduling.mode == kHermes) {
    config.chains.insert(config.chains.begin(), {.name = "rival",
                                                 .match = "net 10.0.0.0/29",
                                                 .functions = {{"sequence"}},
                                                 .guaranteed_cores = 1});
  }
  config.priority_match = setting.priority_match;
  config.ring_size = config.hold_size = 128;
  if (setting.is_shaped) {
    config.chains[0].shard_key = ShardKey::kSubscriber;
    config.chains[0].functions = {
        {"qos",
         R"({"rate": "40Mbps", "buffering": "1s", "plans": {"a": {"rate": "2Mbps", "burst": "1kB"}},
        "subscribers": {"outer": 1, "inner": "1-99"}})"},
        {"sequence"}};
    config.hold_size *= 4;
  }
  lay_out_cores(config);
  return config;
}

TEST_P(Churn, LosesReordersAndLeaksNothing) {
  Random random(1);
  Traffic traffic(random, GetParam().is_shaped);
  Config config = churned_config(GetParam());
  const std::size_t planned = config.planned_cores();
  traffic.keeps_order = !config.scheduling.unordered;
  const std::size_t window = SharedState::make_lossless(config, kQueues);

  std::vector<FlowId> flows;
  for (const Buffer& buffer : traffic.buffers | std::views::take(32)) {
    Layout layout{};
    parse(buffer.frame, buffer.frame.size(), layout);
    flows.push_back(FlowHasher(config.seed)(tuple4_of(buffer.frame.data(), layout), kUdp));
  }

  std::deque<TrafficIo> ios;
  std::vector<Io*> pointers;
  while (ios.size() < config.cores) pointers.push_back(&ios.emplace_back(traffic));
  const Placement start = random_placement(random, flows, planned);
  Engine engine(config, pointers, start);
  Coordinator coordinator(engine.shared_state(), start);
  Reflex& reflex = engine.shared_state().reflex;
  if (GetParam().has_reflex) reflex.set_limits({.input = kMicrosecond, .regular = kMicrosecond});
  {
    std::vector<ThreadIo*> thread_ios;
    for (TrafficIo& io : ios) thread_ios.push_back(&io);
    OwnThreads thread_group;
    thread_group.start(engine, thread_ios);

    // Traffic waits for the hand-offs, so there are many however the threads are scheduled.
    constexpr std::size_t kPacketsPerPlan = 200;
    std::size_t allowed = 0;
    for (std::size_t offered = 0, departed = 0; departed < kPackets || !coordinator.is_settled();) {
      if (coordinator.is_settled() && allowed < kPackets) {
        coordinator.aim_for(random_placement(random, flows, planned));
        allowed = std::min(offered + kPacketsPerPlan, kPackets);
        if (GetParam().has_reflex) {
          reflex.change_awake(reflex.awake(), 1 + random.below(kCores));
          for (TrafficIo& io : ios) io.wake();
        }
      }
      for (; offered < std::min(allowed, departed + window); ++offered) {
        traffic.queues[traffic.buffers[offered].flow % kQueues].arrived.fetch_add(
            1, std::memory_order_relaxed);
        if (offered % 8 == 0) coordinator.step();
      }
      coordinator.step();
      engine.shared_state().wake_planned_cores();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      departed = traffic.departed.load(std::memory_order_relaxed);
    }
  }

  EXPECT_EQ(std::ranges::count(traffic.buffers, 1, &Buffer::departures), kPackets);
  const Coordinator::Moves& moves = coordinator.moves();
  EXPECT_THAT((std::array{moves.shard, moves.ratio, moves.flow, moves.queue}),
              testing::Each(testing::Gt(50)));
  EXPECT_EQ(reflex.thread(0).passes.get() > 10, GetParam().has_reflex);
  if (config.scheduling.unordered) return;

  const std::size_t refused = std::ranges::count_if(traffic.buffers, is_stranger, &Buffer::flow);
  EXPECT_EQ(std::reduce(traffic.sent_in_order.begin(), traffic.sent_in_order.end()),
            kPackets - refused);
  std::uint64_t opened = 0;
  std::uint64_t dropped = 0;
  std::uint64_t cached = 0;
  for (CoreId core = 0; core < config.cores; ++core) {
    const CoreStats& stats = engine.shared_state().core_context(core).stats;
    EXPECT_EQ(stats.reordered.get(), 0);
    opened += stats.flows.get();
    dropped += stats.dropped.get();
    cached += stats.cached.get();
  }
  EXPECT_EQ(opened, kFlows - kFlows / 8);
  EXPECT_EQ(dropped, refused);
  EXPECT_EQ(cached > kFlows, GetParam().is_cached) << cached;
}

TEST(Claims, DeliverEachItemOnceAcrossAWrapAndStalls) {
  for (const std::size_t slots : {16, 1024}) {
    const ClaimRace race = race_for_claims(100'000, slots);
    EXPECT_EQ(race.delivered_once, 100'000);
    EXPECT_EQ(race.stalls, 100);
  }
}

TEST(FlowMemory, NeverGivesOneEntryToTwoThreadsAndLosesNone) {
  constexpr std::size_t kEntries = 3;
  FlowMemory memory(kEntries, sizeof(Flow), 4096);
  {
    std::vector<std::jthread> threads;
    for (FlowId self = 1; self <= 4; ++self) {
      threads.emplace_back([&memory, self] {
        for (int round = 0; round < 20'000; ++round) {
          const auto number = memory.take_flow();
          if (!number) continue;
          ASSERT_EQ(std::exchange(memory.flow(*number).last_sequence[0], self), 0);
          memory.give_back(*number);
        }
      });
    }
  }
  for (std::size_t i = 0; i < kEntries; ++i) EXPECT_TRUE(memory.take_flow());
  EXPECT_FALSE(memory.take_flow());
}

// A missed wake-up would leave both players asleep until the test runner gives up.
TEST(Doorbell, MissesNoWakeUpInALongRally) {
  constexpr int kStrokes = 2000;
  std::array<Doorbell, 2> doorbells;
  std::atomic<int> strokes{0};
  const auto play = [&](int self) {
    for (int turn = self; turn < kStrokes; turn += 2) {
      for (doorbells[self].arm(); strokes.load(std::memory_order_relaxed) != turn;
           doorbells[self].arm())
        doorbells[self].sleep(kHour);
      doorbells[self].disarm();
      strokes.store(turn + 1, std::memory_order_relaxed);
      doorbells[1 - self].ring();
    }
  };
  std::jthread other(play, 1);
  play(0);
  other.join();
  EXPECT_EQ(strokes.load(), kStrokes);
}

}  // namespace
}  // namespace flowshift::test
