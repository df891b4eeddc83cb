#include "workers/sched/cycle_clock.h"

#include <chrono>
#include <thread>

namespace flowshift {

const CycleClock& CycleClock::calibrated() {
  static const CycleClock clock;
  return clock;
}

CycleClock::CycleClock() {
  struct Reading {
    std::uint64_t cycles;
    Nanos nanos;
  };
  // Of several tries, the one least disturbed.
  const auto read_both = [] {
    Reading best{};
    std::uint64_t shortest = ~std::uint64_t{0};
    for (int i = 0; i < 16; ++i) {
      const std::uint64_t before = cycles();
      const Nanos nanos = read_clock(CLOCK_MONOTONIC_RAW);
      if (const std::uint64_t took = cycles() - before; took < shortest) {
        shortest = took;
        best = {.cycles = before + took / 2, .nanos = nanos};
      }
    }
    return best;
  };
  const Reading first = read_both();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const Reading second = read_both();
  scale_ = static_cast<std::uint64_t>((__uint128_t{second.nanos - first.nanos} << 32U) /
                                      (second.cycles - first.cycles));
}

}  // namespace flowshift
