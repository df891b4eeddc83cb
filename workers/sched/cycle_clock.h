#pragma once

#include <cstdint>
#include <ctime>

#include "workers/base/time.h"

#ifdef __x86_64__
#include <x86gprintrin.h>
#endif

namespace flowshift {

inline Nanos read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<Nanos>(time.tv_sec) * kSecond + static_cast<Nanos>(time.tv_nsec);
}

inline Nanos thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

// The processor's cycle counter, in nanoseconds. It is cheap enough to time single packets.
class CycleClock {
 public:
  // The first call takes 10 ms, to measure the counter's rate.
  static const CycleClock& calibrated();

  Nanos now() const { return static_cast<Nanos>(__uint128_t{cycles()} * scale_ >> 32U); }
  double cycles_per_ns() const { return 0x1p32 / static_cast<double>(scale_); }

 private:
  CycleClock();

  static std::uint64_t cycles() {
#ifdef __x86_64__
    return __rdtsc();
#else
    return read_clock(CLOCK_MONOTONIC_RAW);
#endif
  }

  std::uint64_t scale_;  // Nanoseconds per cycle, times 2^32.
};

}  // namespace flowshift
