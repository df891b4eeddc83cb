#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workers/base/random.h"
#include "workers/tools/trace/traffic_model.h"

namespace flowshift {

// Draws the sizes of the frames that are free to have any. The others, which open and close TCP
// connections, stand for the smallest part of the mix.
class SizeMix {
 public:
  // `mean` is for all frames, and defaults to that of `ranges`, or as near as can be. Throws
  // std::invalid_argument if a given one is out of reach.
  SizeMix(const std::vector<SizeRange>& ranges, double control_share, std::optional<double> mean);

  std::uint32_t draw(Random& random) const;

 private:
  std::vector<SizeRange> ranges_;
  std::vector<double> cumulative_weights_;
  // The mean is moved by giving this share of frames the smallest or the largest size.
  double extreme_share_ = 0;
  std::uint32_t extreme_ = 0;
};

}  // namespace flowshift
