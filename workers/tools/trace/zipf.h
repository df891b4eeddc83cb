#pragma once

#include <cstdint>
#include <vector>

#include "workers/base/random.h"

namespace flowshift {

// Draws rank k of [0, ranks) with weight 1 / (k + 1)^exponent, in constant time (Walker's alias
// method).
class Zipf {
 public:
  Zipf(std::uint32_t ranks, double exponent);

  std::uint32_t draw(Random& random) const {
    const auto rank = static_cast<std::uint32_t>(random.below(columns_.size()));
    const Column& column = columns_[rank];
    return (random.next() >> 32U) < column.own_share ? rank : column.alias;
  }

 private:
  struct Column {
    std::uint32_t own_share;  // Out of 2^32; the rest goes to `alias`.
    std::uint32_t alias;
  };

  std::vector<Column> columns_;
};

}  // namespace flowshift
