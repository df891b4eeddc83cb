#include "workers/memory/arena_pool.h"

#include <algorithm>
#include <array>

namespace flowshift {
namespace {

// Every aligned group of eight lines has one in each slice, wherever its page lies. A search that
// begins on an even line has thus seen them all after at most 6 + 8, and so skips at most 13.
constexpr std::size_t kLinePair = 2 * kCacheLine;

constexpr bool fills_each_group(const SliceProfile& profile) {
  unsigned seen = 0;
  for (unsigned line = 0; line < 8; ++line) seen |= 1U << profile.slice_at(line * kCacheLine);
  return seen + 1 == 1U << profile.slices;
}
static_assert(std::ranges::all_of(kSliceProfiles, fills_each_group));

}  // namespace

ArenaPool::ArenaPool(std::span<std::byte> memory, Shape shape, const CacheSlices* slices)
    : front_bytes_(round_up(shape.header_bytes + kHeadroom, kCacheLine)),
      stride_(front_bytes_ + round_up(shape.frame_bytes, kCacheLine)),
      first_(memory.data()) {
  if (slices != nullptr) {
    stride_ = round_up(stride_ + kMostLinesSkipped * kCacheLine, kLinePair);
    memory = memory.subspan(std::min(front_bytes_ % kLinePair, memory.size()));
    first_ = memory.data();
  }
  capacity_ = static_cast<std::uint32_t>(memory.size() / stride_);
  free_ = FreeMap(capacity_);
  if (slices != nullptr) place(*slices);
}

void ArenaPool::place(const CacheSlices& slices) {
  const std::size_t cores = slices.nearest.size();
  skips_.resize(round_up(cores, kCoresPerWord) / kCoresPerWord * capacity_);
  for (std::uint32_t slot = 0; slot < capacity_; ++slot) {
    // Backwards, so that each slice is left with its first line.
    std::array<std::uint64_t, SliceProfile::kMostSlices> lines_to{};
    for (std::size_t lines = kMostLinesSkipped + 1; lines-- > 0;) {
      lines_to[slices.slice_of(header(slot) + front_bytes_ + lines * kCacheLine)] = lines;
    }
    for (std::size_t core = 0; core < cores; ++core) {
      skips_[word_of(slot, core)] |= lines_to[slices.nearest[core]] << shift_of(core);
    }
  }
}

}  // namespace flowshift
