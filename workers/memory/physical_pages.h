#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "workers/memory/arena_config.h"
#include "workers/memory/machine.h"

namespace flowshift {

// The physical addresses of a stretch of memory, at the time when they were read.
class PhysicalPages {
 public:
  // `frames` has the number of each 4 KiB page from `start` on.
  PhysicalPages(const std::byte* start, std::vector<std::uint64_t> frames)
      : start_(start), frames_(std::move(frames)) {}

  // For whole, resident pages. Throws std::runtime_error if the kernel does not tell.
  static PhysicalPages of(std::span<const std::byte> memory, const Machine& machine = {});

  std::uint64_t address_of(const void* byte) const {
    const auto offset = static_cast<std::size_t>(static_cast<const std::byte*>(byte) - start_);
    return frames_[offset / kSmallPageBytes] * kSmallPageBytes + offset % kSmallPageBytes;
  }

 private:
  const std::byte* start_;
  std::vector<std::uint64_t> frames_;
};

}  // namespace flowshift
