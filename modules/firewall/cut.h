#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "workers/nf/filter_boxes.h"

namespace flowshift::firewall {

using filter_boxes::Box;
using filter_boxes::Field;
using filter_boxes::Range;

// Divides a range of one field's values into slices of equal size.
struct Cut {
  static constexpr std::uint32_t kOneSlice = 32;

  Range range;
  std::uint32_t shift;  // The logarithm of that size.

  std::uint32_t slices() const { return slice_of(range.most) + 1; }
  // For a value within the range.
  std::uint32_t slice_of(std::uint32_t value) const {
    return static_cast<std::uint32_t>(std::uint64_t{value - range.least} >> shift);
  }
  // Nothing for a box that no one slice holds.
  std::optional<std::uint32_t> slice_of(const Box& box) const;
};

// The cut that best tells these boxes apart with a few slices for each, if any tells them apart.
std::optional<Cut> best_cut(std::span<const Box* const> boxes);

}  // namespace flowshift::firewall
