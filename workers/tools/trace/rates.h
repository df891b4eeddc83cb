// Traffic over time, in memory that does not grow with the duration. Times never decrease.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "workers/base/time.h"

namespace flowshift {

struct Volume {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;

  Volume& operator+=(const Volume& other) {
    packets += other.packets;
    bytes += other.bytes;
    return *this;
  }
};

// The largest sum in any one of consecutive windows.
template <Nanos kWindow>
class Peak {
 public:
  void add(Nanos time, std::uint64_t amount) {
    if (time / kWindow != window_) {
      window_ = time / kWindow;
      sum_ = 0;
    }
    sum_ += amount;
    most_ = std::max(most_, sum_);
  }

  std::uint64_t per_second() const { return most_ * (kSecond / kWindow); }

 private:
  std::uint64_t window_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t most_ = 0;
};

// Volumes in intervals of one length: the shortest power of ten that needs no more than 1,000.
class VolumeSeries {
 public:
  void add(Nanos time, const Volume& volume) {
    if (time >= volumes_.size() * interval_) reach(time);
    volumes_.back() += volume;
  }

  Nanos interval() const { return interval_; }
  const std::vector<Volume>& volumes() const { return volumes_; }

 private:
  static constexpr std::size_t kMostIntervals = 1000;
  static constexpr std::size_t kWidening = 10;

  void reach(Nanos time) {
    for (; time / interval_ >= kMostIntervals; interval_ *= kWidening) {
      std::vector<Volume> wider((volumes_.size() + kWidening - 1) / kWidening);
      for (std::size_t i = 0; i < volumes_.size(); ++i) wider[i / kWidening] += volumes_[i];
      volumes_.swap(wider);
    }
    volumes_.resize(time / interval_ + 1);
  }

  Nanos interval_ = kMicrosecond;
  std::vector<Volume> volumes_;
};

}  // namespace flowshift
