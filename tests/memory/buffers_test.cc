// The buffers that ports take from an arena.
#include <set>
#include <thread>

#include "experiments/memory/placement.h"
#include "tests/memory/fake_machine.h"
#include "workers/base/random.h"
#include "workers/live/kernel/buffer_pool.h"
#include "workers/replay/arena_frames.h"
#include "workers/sched/topology.h"
#include "workers/trace/pcap_writer.h"

namespace flowshift::test {
namespace {

// All that a function may write: the frame, and the headroom before it.
std::span<std::uint8_t> writable(std::uint8_t* frame, std::size_t length) {
  return {frame - kHeadroom, frame + length};
}

bool holds_only(std::span<const std::uint8_t> bytes, std::size_t mark) {
  return std::ranges::count(bytes, static_cast<std::uint8_t>(mark)) == std::ssize(bytes);
}

TEST(FreeMap, AlwaysIssuesTheLowestFreeSlot) {
  constexpr std::uint32_t kCount = 2 * 4096 + 7;
  FreeMap map(kCount);
  for (std::uint32_t slot = 0; slot < kCount; ++slot) ASSERT_EQ(map.take(), slot);
  std::set<std::uint32_t> free;
  Random random(1);
  for (int step = 0; step < 50'000; ++step) {
    if (const auto slot = random.below(kCount); random.chance(0.5)) {
      if (free.insert(slot).second) map.give_back(slot);
    } else if (free.empty()) {
      ASSERT_EQ(map.take(), std::nullopt);
    } else {
      ASSERT_EQ(map.take(), free.extract(free.begin()).value());
    }
    ASSERT_EQ(map.free(), free.size());
  }
}

class ShelvedPool : public testing::TestWithParam<bool> {
 protected:
  static constexpr std::size_t kFrameBytes = 1536;
  static constexpr std::size_t kCore = 5;

  std::vector<BufferPool::Buffer*> take_all() {
    std::vector<BufferPool::Buffer*> buffers;
    while (BufferPool::Buffer* buffer = pool_.take()) buffers.push_back(buffer);
    return buffers;
  }

  Reservation space_{kMebibyte};
  std::span<std::byte> memory_{space_.data(), space_.size()};
  CacheSlices slices_ = synthetic_slices(memory_, kSmallPageBytes, kHaswell, 8);
  BufferPool pool_{
      ArenaPool(memory_, {BufferPool::kHeaderBytes, kFrameBytes}, GetParam() ? &slices_ : nullptr),
      kCore};
};
INSTANTIATE_TEST_SUITE_P(SliceAware, ShelvedPool, testing::Bool());

TEST_P(ShelvedPool, FramesAndHeadroomOverlapNothing) {
  const std::vector buffers = take_all();
  ASSERT_EQ(buffers.size(), GetParam() ? 431 : 655);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    std::ranges::fill(writable(buffers[i]->data(), kFrameBytes), i);
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    ASSERT_EQ(buffers[i]->home, &pool_);
    ASSERT_EQ(buffers[i]->slot, i);
    ASSERT_TRUE(holds_only(writable(buffers[i]->data(), kFrameBytes), i));
    if (GetParam()) {
      ASSERT_EQ(haswell_slice(slices_.pages.address_of(buffers[i]->data())), kCore);
    }
  }
}

TEST_P(ShelvedPool, IsBackInOrderWhicheverCoreGivesBack) {
  EXPECT_FALSE(pool_.has_run_out());
  const std::vector buffers = take_all();
  EXPECT_TRUE(pool_.has_run_out());
  std::jthread([&] {
    BufferPool other(1, kFrameBytes);
    for (std::size_t i = 1; i < buffers.size(); ++i) other.give_back(buffers[i]);
  }).join();
  EXPECT_EQ(pool_.buffers_out(), 1);
  pool_.give_back(buffers.front());
  EXPECT_EQ(pool_.take(), buffers.front());
  EXPECT_EQ(pool_.buffers_out(), 1);
  EXPECT_TRUE(std::ranges::equal(take_all(), std::span(buffers).subspan(1)));
}

// An eight-core Haswell, whose hugetlb pages lie at made-up physical addresses.
class ReplayArena : public FakeMachine, public testing::WithParamInterface<Metadata> {
 protected:
  void SetUp() override {
    FakeMachine::SetUp();
    write_cpuinfo();
    root = machine_.root;
    machine_.map = [](void* at, std::size_t bytes, int access, int flags, int file, off_t offset) {
      void* start = map_without_hugetlb(at, bytes, access, flags, file, offset);
      const std::span memory(static_cast<std::byte*>(start), bytes);
      physical = synthetic_slices(memory, kHugePageBytes, kHaswell, 8).pages;
      write_pagemap(root, memory, *physical);
      return start;
    };
    Config config{.cores = 2};
    config.scheduling.placement = CpuPlacement::kCores;
    cpus_ = cpus_of(config.cores, config.scheduling.placement);
    if (std::ranges::max(cpus_) >= 16) GTEST_SKIP() << "the fixture has only 16 CPUs";
    const ArenaConfig arena{
        .bytes = 16 * kMebibyte, .pages = PageKind::kHugetlb, .slice_aware = "auto"};
    frames_.emplace(arena, GetParam(), machine_).prepare(config);
    ASSERT_THAT(frames_->warnings(), ElementsAre());
  }

  bool is_placed_for(CoreId core, const std::uint8_t* frame) const {
    return haswell_slice(physical->address_of(frame)) == cpus_[core] % 8;
  }

  static inline std::filesystem::path root;
  static inline std::optional<PhysicalPages> physical;
  std::vector<unsigned> cpus_;
  std::optional<ArenaFrames> frames_;
};
INSTANTIATE_TEST_SUITE_P(Modes, ReplayArena, testing::Values(Metadata::kExchange, Metadata::kCopy));

TEST_P(ReplayArena, FramesOfEverySizeKeepClearOfLabelsAndDescriptors) {
  std::vector<std::pair<FrameStore::Frame, std::size_t>> taken;
  for (const std::size_t length : {192UL, 1600UL, 16'384UL, kMaxFrameBytes}) {
    while (const auto frame = frames_->take(length)) {
      frame->label->time.timestamp = taken.size();
      std::ranges::fill(writable(frame->data, length), taken.size());
      if (GetParam() != Metadata::kExchange) {
        std::memset(static_cast<void*>(frames_->descriptor_of(frame->buffer)), 0,
                    sizeof(BufferDescriptor));
      }
      taken.emplace_back(*frame, length);
    }
    ASSERT_EQ(taken.back().second, length);
  }
  ASSERT_EQ(taken.size(), frames_->capacity());
  for (std::size_t i = 0; i < taken.size(); ++i) {
    const auto& [frame, length] = taken[i];
    ASSERT_TRUE(holds_only(writable(frame.data, length), i));
    ASSERT_EQ(frames_->label_of(frame.buffer).time.timestamp, i);
    ASSERT_TRUE(is_placed_for(0, frame.data));
    frames_->give_back(frame.buffer);
  }
  EXPECT_EQ(frames_->take(1)->buffer, taken.front().first.buffer);
}

TEST_P(ReplayArena, APortPlacesFramesForTheCoreThatReadsIt) {
  constexpr std::size_t kPackets = 4500;
  const std::string trace = machine_.root / "in.pcap";
  PcapWriter writer(trace);
  for (std::size_t i = 0; i < kPackets; ++i) {
    writer.write({.frame = std::vector<std::uint8_t>(60 + i % 200, i), .wire_length = 300});
  }
  writer.close();
  ReplayFiles files({.traces = {trace}});
  ReplayClock clock;
  ReplayPort port(files, *frames_, clock, 2, kPackets, GetParam());

  // Priming reads ahead, at first without knowing who will receive.
  std::size_t received = 0;
  for (const CoreId placed_for : {0, 1}) {
    port.prime();
    const std::size_t before = received;
    for (Packet packet; received < kPackets && port.receive(1, {&packet, 1}, 0) != 0; ++received) {
      ASSERT_TRUE(is_placed_for(placed_for, packet.data));
      ASSERT_EQ(packet.length, 60 + received % 200);
      ASSERT_TRUE(holds_only(packet.frame(), received));
      port.discard(1, packet);
    }
    EXPECT_GT(received, before);
  }
  EXPECT_EQ(received, kPackets);
}

}  // namespace
}  // namespace flowshift::test
