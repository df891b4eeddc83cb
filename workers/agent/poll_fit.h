#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "workers/engine/shared_state.h"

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

  // How many packets of this cost a busy core runs in one poll.
  static double full_batch_at(double packet_ns) {
    return std::clamp<double>(std::floor(kQuantum / (packet_ns + 1)), 1, kBatch);
  }
  double full_batch() const {
    return full_batch_at(packets > 0 ? std::max(nanos - polls * fixed_ns(), 0.0) / packets : 0);
  }

  // A core with time to spare pays that for every few packets, and a full one once a batch.
  double spare_ns(double full_batch) const {
    return fixed_ns() * std::max(polls - packets / full_batch, 0.0);
  }
};

// Gives the polls of all threads since it was last read.
class PollMeter {
 public:
  PollFit read(const SharedState& shared_state) {
    std::uint64_t* last = totals_.data();
    const auto growth = [&](Counter PollSums::* counter) {
      std::uint64_t total = 0;
      for (const CoreId core : core_ids(shared_state.config.cores)) {
        total += (shared_state.core_context(core).stats.polls.*counter).get();
      }
      return static_cast<double>(total - std::exchange(*last++, total));
    };
    return {.polls = growth(&PollSums::polls),
            .packets = growth(&PollSums::packets),
            .squared_packets = growth(&PollSums::squared_packets),
            .nanos = growth(&PollSums::nanos),
            .packet_nanos = growth(&PollSums::packet_nanos)};
  }

 private:
  std::array<std::uint64_t, 5> totals_{};
};

}  // namespace flowshift
