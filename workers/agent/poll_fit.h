#pragma once

#include <algorithm>

namespace flowshift {

// Sums over polls that found work, to fit their time as a line in their number of packets.
struct PollFit {
  double polls = 0;
  double packets = 0;
  double squared_packets = 0;
  double nanos = 0;
  double packet_nanos = 0;

  // What a poll costs whatever its size; 0 if the polls were too alike to tell.
  double fixed_ns() const {
    constexpr double kFewestPolls = 100;
    constexpr double kLeastVariance = 0.01;
    constexpr double kMostPlausible = 1000;
    if (polls < kFewestPolls) return 0;
    const double mean = packets / polls;
    const double variance = squared_packets / polls - mean * mean;
    if (variance < kLeastVariance) return 0;
    const double slope = std::max((packet_nanos - mean * nanos) / polls / variance, 0.0);
    return std::clamp(nanos / polls - slope * mean, 0.0, kMostPlausible);
  }

  // A core with time to spare pays that for every few packets, and a full one once a batch.
  double spare_ns(double full_batch) const {
    return fixed_ns() * std::max(polls - packets / full_batch, 0.0);
  }
};

}  // namespace flowshift
