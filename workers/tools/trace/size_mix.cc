#include "workers/tools/trace/size_mix.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "workers/tools/trace/conversation.h"

namespace flowshift {
namespace {

double weight_of(const std::vector<SizeRange>& ranges) {
  double weight = 0;
  for (const SizeRange& range : ranges) weight += range.weight;
  return weight;
}

double mean_of(const std::vector<SizeRange>& ranges) {
  double bytes = 0;
  for (const SizeRange& range : ranges)
    bytes += range.weight * (range.smallest + range.largest) / 2;
  return bytes / weight_of(ranges);
}

// The last range always stays.
std::vector<SizeRange> without_smallest(std::vector<SizeRange> ranges, double share) {
  double excess = share * weight_of(ranges);
  auto first = ranges.begin();
  for (; first + 1 != ranges.end() && first->weight <= excess; ++first) excess -= first->weight;
  if (first->weight > excess) first->weight -= excess;
  ranges.erase(ranges.begin(), first);
  return ranges;
}

}  // namespace

SizeMix::SizeMix(const std::vector<SizeRange>& ranges, double control_share,
                 std::optional<double> mean)
    : ranges_(without_smallest(ranges, control_share)) {
  double weight = 0;
  for (const SizeRange& range : ranges_) cumulative_weights_.push_back(weight += range.weight);

  const auto overall = [&](double free_mean) {
    return kControlFrameBytes + (1 - control_share) * (free_mean - kControlFrameBytes);
  };
  const std::uint32_t smallest = std::min(ranges.front().smallest, kControlFrameBytes);
  const std::uint32_t largest = ranges.back().largest;
  if (mean && (*mean < overall(smallest) || *mean > overall(largest)))
    throw std::invalid_argument(fmt::format(
        "--mean-size: {} is not between {} and {}, since no frame is over {} bytes, and {:.0f}% "
        "of them open or close a connection",
        *mean, std::ceil(overall(smallest)), std::floor(overall(largest)), largest,
        100 * control_share));

  const double natural = overall(mean_of(ranges_));
  const double wanted = mean.value_or(mean_of(ranges));
  extreme_ = wanted < natural ? smallest : largest;
  if (overall(extreme_) != natural)
    extreme_share_ = (wanted - natural) / (overall(extreme_) - natural);
}

std::uint32_t SizeMix::draw(Random& random) const {
  if (random.chance(extreme_share_)) return extreme_;
  const double weight = random.fraction() * cumulative_weights_.back();
  const SizeRange& range =
      ranges_[std::ranges::lower_bound(cumulative_weights_, weight) - cumulative_weights_.begin()];
  return range.smallest + random.below(range.largest - range.smallest + 1);
}

}  // namespace flowshift
