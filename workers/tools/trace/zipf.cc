#include "workers/tools/trace/zipf.h"

#include <numeric>

#include "workers/trace/portable_math.h"

namespace flowshift {

Zipf::Zipf(std::uint32_t ranks, double exponent) : columns_(ranks) {
  std::vector<double> heights(ranks);
  for (std::uint32_t rank = 0; rank < ranks; ++rank)
    heights[rank] = portable_exp(-exponent * portable_log(rank + 1.0));
  const double mean = std::accumulate(heights.begin(), heights.end(), 0.0) / ranks;

  std::vector<std::uint32_t> low;
  std::vector<std::uint32_t> high;
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    heights[rank] /= mean;
    (heights[rank] < 1 ? low : high).push_back(rank);
    columns_[rank] = {.own_share = 0, .alias = rank};
  }
  // Top up each low column from a high one, until all are level.
  while (!low.empty() && !high.empty()) {
    const std::uint32_t taker = low.back();
    const std::uint32_t giver = high.back();
    low.pop_back();
    columns_[taker] = {
        .own_share = static_cast<std::uint32_t>(heights[taker] * 0x1p32),
        .alias = giver,
    };
    heights[giver] = (heights[giver] + heights[taker]) - 1;
    if (heights[giver] < 1) {
      high.pop_back();
      low.push_back(giver);
    }
  }
}

}  // namespace flowshift
