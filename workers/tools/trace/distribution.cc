#include "workers/tools/trace/distribution.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace flowshift {
namespace {

// Each sampled rank is larger than the last by one part in this many.
constexpr std::uint64_t kRankSpacing = 4;

// Smaller sizes are mostly rounding, and would flatten the fit.
constexpr std::uint64_t kSmallestFitted = 10;

}  // namespace

void Distribution::add(std::uint64_t size, std::uint64_t times) {
  counts_[size] += times;
  count_ += times;
  sum_ += size * times;
}

double Distribution::mean() const {
  return count_ == 0 ? 0 : static_cast<double>(sum_) / static_cast<double>(count_);
}

std::uint64_t Distribution::percentile(unsigned percent) const {
  std::uint64_t seen = 0;
  for (const auto& [size, times] : counts_) {
    seen += times;
    if (100 * seen >= percent * count_) return size;
  }
  return 0;
}

std::uint64_t Distribution::count_between(std::uint64_t smallest, std::uint64_t largest) const {
  std::uint64_t count = 0;
  const auto end = counts_.upper_bound(largest);
  for (auto entry = counts_.lower_bound(smallest); entry != end; ++entry) count += entry->second;
  return count;
}

double Distribution::share_of_largest(std::uint64_t count) const {
  std::uint64_t sum = 0;
  for (auto entry = counts_.rbegin(); entry != counts_.rend() && count > 0; ++entry) {
    const std::uint64_t taken = std::min(count, entry->second);
    sum += taken * entry->first;
    count -= taken;
  }
  return sum == 0 ? 0 : static_cast<double>(sum) / static_cast<double>(sum_);
}

std::vector<Distribution::Ranked> Distribution::by_rank() const {
  std::vector<Ranked> samples;
  std::uint64_t rank = 1;
  std::uint64_t seen = 0;
  for (const auto& [size, times] : std::views::reverse(counts_)) {
    seen += times;
    for (; rank <= seen; rank += 1 + rank / kRankSpacing)
      samples.push_back({.rank = rank, .size = size});
  }
  if (!samples.empty() && samples.back().rank != count_)
    samples.push_back({.rank = count_, .size = counts_.begin()->first});
  return samples;
}

// Least squares on logarithmic scales.
std::optional<double> Distribution::zipf_exponent() const {
  std::vector<Ranked> samples = by_rank();
  if (samples.size() < 2) return std::nullopt;
  if (samples[1].size >= kSmallestFitted)
    std::erase_if(samples, [](const Ranked& sample) { return sample.size < kSmallestFitted; });

  double mean_x = 0;
  for (const Ranked& sample : samples) mean_x += std::log(sample.rank);
  mean_x /= static_cast<double>(samples.size());
  double covariance = 0;
  double variance = 0;
  for (const Ranked& sample : samples) {
    const double x = std::log(sample.rank) - mean_x;
    covariance += x * (std::log(samples.front().size) - std::log(sample.size));
    variance += x * x;
  }
  return covariance / variance;
}

}  // namespace flowshift
