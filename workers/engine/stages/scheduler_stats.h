#pragma once

#include <array>
#include <vector>

#include "workers/base/counter.h"
#include "workers/base/reservation.h"
#include "workers/nf/config.h"

namespace flowshift {

// Written by one of a scheduler's threads. SchedulingTotals in telemetry.proto describes them.
struct alignas(kCacheLine) ThreadStats {
  Counter vacations;
  Counter vacation_ns;
  Counter squared_vacation_ns;  // It wraps, so only its growth means anything.
  Counter missed_locks;
  Counter steals;
  Counter grants;
  Counter preemptions;
  Counter held_ns;

  static constexpr std::array kCounters{
      &ThreadStats::vacations,    &ThreadStats::vacation_ns, &ThreadStats::squared_vacation_ns,
      &ThreadStats::missed_locks, &ThreadStats::steals,      &ThreadStats::grants,
      &ThreadStats::preemptions,  &ThreadStats::held_ns};
};

// What a scheduler and the control thread tell each other.
struct SchedulerStats {
  explicit SchedulerStats(const Config& config)
      : threads(config.scheduling.threads), guarantees(config.chains.size()) {
    for (std::size_t i = 0; i < guarantees.size(); ++i)
      guarantees[i].set(config.chains[i].guaranteed_cores);
  }

  std::uint64_t sum(Counter ThreadStats::* counter) const {
    std::uint64_t total = 0;
    for (const ThreadStats& thread : threads) total += (thread.*counter).get();
    return total;
  }

  std::vector<ThreadStats> threads;
  Counter most_lent;
  // How late the machine's sleeps end, if that made Metronome give way to polling. Otherwise 0.
  Counter unbearable_lateness;
  std::vector<Counter> guarantees;  // By chain, from the control thread.
};

}  // namespace flowshift
