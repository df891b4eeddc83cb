#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "workers/base/time.h"

namespace flowshift {

// A token bucket that cores share, kept as the time at which it will be full.
class RateLimit {
 public:
  RateLimit(std::size_t per_second, std::size_t burst)
      : interval_(kSecond / per_second), depth_(burst * interval_) {}

  bool allows(Nanos now) {
    Nanos full_at = full_at_.load(std::memory_order_relaxed);
    do {
      if (elapsed(now, full_at) + interval_ > depth_) return false;
    } while (!full_at_.compare_exchange_weak(full_at, std::max(full_at, now) + interval_,
                                             std::memory_order_relaxed));
    return true;
  }

 private:
  Nanos interval_;
  Nanos depth_;
  std::atomic<Nanos> full_at_{0};
};

}  // namespace flowshift
