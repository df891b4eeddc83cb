#include <array>

#include "experiments/benchmarks/benchmarks.h"
#include "experiments/memory/iotlb.h"
#include "experiments/memory/placement.h"
#include "experiments/memory/refills.h"
#include "workers/live/kernel/buffer_pool.h"
#include "workers/memory/arena.h"
#include "workers/sched/cycle_clock.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kArenaBytes = 128 * kMebibyte;

void print_iotlb_misses() {
  const Refills refills = record_refills(1);
  const auto row = [](std::string_view label, const Refills::Addresses& addresses,
                      std::size_t page_bytes) {
    print_row(label, iotlb_misses_per_mib(addresses, kRefillPayloadBytes, page_bytes));
  };
  fmt::print("IOTLB misses per MiB (modelled): {} entries, 512 MiB of 2 KiB buffers, {} B each\n",
             kIotlbEntries, kRefillPayloadBytes);
  row("4 KiB pages, in order (target 362)", refills.ordered, kSmallPageBytes);
  row("4 KiB pages, shuffled (target 724)", refills.shuffled, kSmallPageBytes);
  row("2 MiB pages, in order", refills.ordered, kHugePageBytes);
  row("2 MiB pages, half freed, from a free list", refills.half_from_list, kHugePageBytes);
  row("2 MiB pages, half freed, the arena (at most 36)", refills.half_from_pool, kHugePageBytes);
}

// It does not try hugetlb pages, which may be reserved for something else.
void print_backing() {
  const ArenaPages pages(kArenaBytes, PageKind::kTransparent);
  fmt::print("An arena of {} MiB on this machine (measured)\n", kArenaBytes / kMebibyte);
  print_row("Percent on huge pages (at least 90)", 100 * pages.huge_share());
  if (const auto fallback = pages.fallback()) fmt::print("  Fallback: {}\n", *fallback);
}

void print_placement() {
  const SliceProfile& profile = kSliceProfiles.front();
  const PlacementTrial placed =
      try_placement(1'000'000, profile.slices, kHugePageBytes, profile, profile);
  fmt::print("Slice-aware placement (modelled): {}, a million buffers for each of {} slices\n",
             profile.name, profile.slices);
  print_row(
      "Percent in the nearest slice (target 100)",
      100 * static_cast<double>(placed.in_nearest_slice) / static_cast<double>(placed.frames));
  print_row("Bytes skipped, median (target 256)", static_cast<double>(placed.median_bytes_skipped));
  print_row("Bytes skipped, p95", static_cast<double>(placed.p95_bytes_skipped));
  print_row("Bytes skipped, most (target 832)", static_cast<double>(placed.most_bytes_skipped));
}

double ns_per_buffer(BufferPool& pool) {
  constexpr std::size_t kBatches = 50'000;
  std::array<BufferPool::Buffer*, 64> batch{};
  const Nanos start = thread_cpu_time();
  for (std::size_t i = 0; i < kBatches; ++i) {
    for (BufferPool::Buffer*& buffer : batch) *(buffer = pool.take())->data() = 1;
    for (BufferPool::Buffer* buffer : batch) pool.give_back(buffer);
  }
  return static_cast<double>(thread_cpu_time() - start) /
         static_cast<double>(kBatches * batch.size());
}

void print_pool_costs() {
  constexpr ArenaPool::Shape kShape{.header_bytes = BufferPool::kHeaderBytes, .frame_bytes = 1518};
  Arena memory({.bytes = kArenaBytes}, {});
  BufferPool shelved(memory.cut(memory.size(), kShape), 0);
  BufferPool listed(shelved.capacity(), kShape.frame_bytes);
  Series from_list;
  Series from_pool;
  for (int turn = 0; turn < 5; ++turn) {
    from_list.add(ns_per_buffer(listed));
    from_pool.add(ns_per_buffer(shelved));
  }
  fmt::print("Taking a port's buffer and giving it back, in batches of 64 (measured)\n");
  print_row("ns without an arena", from_list.median());
  print_row("ns in an arena", from_pool.median());
}

}  // namespace

void arena() {
  print_iotlb_misses();
  print_backing();
  print_placement();
  print_pool_costs();
}

}  // namespace flowshift::benchmarks
