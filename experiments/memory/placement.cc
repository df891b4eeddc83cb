#include "experiments/memory/placement.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "workers/base/random.h"
#include "workers/memory/arena_pool.h"

namespace flowshift {

CacheSlices synthetic_slices(std::span<const std::byte> memory, std::size_t page_bytes,
                             const SliceProfile& profile, std::size_t cores) {
  constexpr std::uint64_t kMachineBytes = std::uint64_t{256} << 30U;
  const std::size_t frames_per_page = page_bytes / kSmallPageBytes;
  Random random;
  std::vector<std::uint64_t> frames(memory.size() / kSmallPageBytes);
  for (std::size_t i = 0; i < frames.size(); ++i) {
    frames[i] = i % frames_per_page == 0
                    ? random.below(kMachineBytes / page_bytes) * frames_per_page
                    : frames[i - 1] + 1;
  }
  CacheSlices slices{.profile = profile, .pages = {memory.data(), std::move(frames)}};
  for (unsigned core = 0; core < cores; ++core) slices.nearest.push_back(core % profile.slices);
  return slices;
}

PlacementTrial try_placement(std::size_t buffers, std::size_t cores, std::size_t page_bytes,
                             const SliceProfile& profile, const SliceProfile& actual) {
  constexpr ArenaPool::Shape kShape{.header_bytes = 24, .frame_bytes = 1518};
  constexpr std::size_t kMostBufferBytes = 2560;
  const Reservation space(round_up(buffers * kMostBufferBytes, kSmallPageBytes));
  const std::span memory(space.data(), space.size());
  const CacheSlices slices = synthetic_slices(memory, page_bytes, profile, cores);
  const ArenaPool arena_pool(memory, kShape, &slices);

  PlacementTrial result{.frames = buffers * cores};
  std::array<std::size_t, 16> by_lines_skipped{};
  for (std::uint32_t slot = 0; slot < buffers; ++slot) {
    for (std::size_t core = 0; core < cores; ++core) {
      const std::uint64_t address = slices.pages.address_of(arena_pool.frame(slot, core));
      if (actual.slice_at(address) == slices.nearest[core]) ++result.in_nearest_slice;
      ++by_lines_skipped[arena_pool.lines_skipped(slot, core)];
    }
  }
  std::array<std::size_t, 16> at_most{};
  std::partial_sum(by_lines_skipped.begin(), by_lines_skipped.end(), at_most.begin());
  const auto percentile = [&](std::size_t percent) {
    return (std::ranges::lower_bound(at_most, result.frames * percent / 100) - at_most.begin()) *
           kCacheLine;
  };
  result.median_bytes_skipped = percentile(50);
  result.p95_bytes_skipped = percentile(95);
  result.most_bytes_skipped = percentile(100);
  return result;
}

}  // namespace flowshift
