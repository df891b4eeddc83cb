#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "workers/base/reservation.h"
#include "workers/memory/cache_slices.h"
#include "workers/memory/free_map.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Packet buffers of one size, issued lowest address first. For one thread at a time. A buffer is
//
//   | its owner's header | lines skipped | kHeadroom | frame |
//
// Lines are skipped only under slice-aware placement (CacheDirector, by Farshin et al., EuroSys
// 2019), so that the frame begins in the slice nearest to the core that receives it.
class ArenaPool {
 public:
  static constexpr std::size_t kMostLinesSkipped = 13;

  struct Shape {
    std::size_t header_bytes;
    std::size_t frame_bytes;
  };

  // `memory` begins on a page, and is not touched. Without `slices`, no lines are skipped.
  ArenaPool(std::span<std::byte> memory, Shape shape, const CacheSlices* slices = nullptr);

  std::size_t capacity() const { return capacity_; }
  std::size_t buffers_out() const { return capacity_ - free_.free(); }
  std::size_t buffer_bytes() const { return stride_; }

  std::optional<std::uint32_t> take() { return free_.take(); }
  void give_back(std::uint32_t slot) { free_.give_back(slot); }

  std::byte* header(std::uint32_t slot) const { return first_ + slot * stride_; }
  std::uint8_t* frame(std::uint32_t slot, std::size_t core) const {
    const std::size_t offset = front_bytes_ + lines_skipped(slot, core) * kCacheLine;
    return reinterpret_cast<std::uint8_t*>(header(slot) + offset);
  }
  std::size_t lines_skipped(std::uint32_t slot, std::size_t core) const {
    if (skips_.empty()) return 0;
    return skips_[word_of(slot, core)] >> shift_of(core) & ((1U << kBitsPerCore) - 1);
  }

 private:
  static constexpr std::size_t kBitsPerCore = 4;
  static constexpr std::size_t kCoresPerWord = 64 / kBitsPerCore;

  std::size_t word_of(std::uint32_t slot, std::size_t core) const {
    return core / kCoresPerWord * capacity_ + slot;
  }
  static std::size_t shift_of(std::size_t core) { return core % kCoresPerWord * kBitsPerCore; }

  void place(const CacheSlices& slices);

  std::size_t front_bytes_;  // The header and the headroom, in whole lines.
  std::size_t stride_;
  std::byte* first_;
  std::uint32_t capacity_ = 0;
  FreeMap free_{0};
  std::vector<std::uint64_t> skips_;
};

}  // namespace flowshift
