#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "workers/base/counter.h"
#include "workers/base/time.h"

namespace flowshift {

// Durations in buckets at most 1/32 of their value wide. One writer; readers as for Counter.
class Histogram {
  static constexpr unsigned kPrecisionBits = 5;
  static constexpr unsigned kRangeBits = 44;  // Nearly five hours.

 public:
  static constexpr std::size_t kBuckets = (kRangeBits - kPrecisionBits + 1) << kPrecisionBits;

  void record(Nanos value, std::uint64_t times = 1) {
    counts_[bucket_of(value)].add(times);
    sum_.add(value * times);
    if (value > max_.get()) max_.set(value);
  }

  void merge(const Histogram& other) {
    for (std::size_t i = 0; i < kBuckets; ++i) counts_[i].add(other.count(i));
    sum_.add(other.sum());
    max_.set(std::max(max(), other.max()));
  }

  std::uint64_t count(std::size_t bucket) const { return counts_[bucket].get(); }
  Nanos sum() const { return sum_.get(); }
  Nanos max() const { return max_.get(); }

  static constexpr std::size_t bucket_of(Nanos value) {
    value = std::min(value, (Nanos{1} << kRangeBits) - 1);
    const auto shift = std::bit_width(value | 1U << kPrecisionBits) - (kPrecisionBits + 1);
    return (shift << kPrecisionBits) + (value >> shift);
  }

  // The largest value that falls in the bucket.
  static constexpr Nanos bound_of(std::size_t bucket) {
    const std::size_t shift = std::max<std::size_t>(bucket >> kPrecisionBits, 1) - 1;
    return ((bucket - (shift << kPrecisionBits) + 1) << shift) - 1;
  }

 private:
  Counter sum_;
  Counter max_;
  std::array<Counter, kBuckets> counts_;
};

}  // namespace flowshift
