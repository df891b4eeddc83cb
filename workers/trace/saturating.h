#pragma once

#include <cstdint>
#include <limits>

namespace flowshift {

// For times: a wild timestamp, looped, must not wrap around into the past.
constexpr std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t sum = a + b;
  return sum < a ? std::numeric_limits<std::uint64_t>::max() : sum;
}

}  // namespace flowshift
