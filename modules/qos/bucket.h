// Token buckets whose whole state is the time at which they will be full again, as in the GCRA of
// ITU-T I.371. They need no refilling, and say at once when a packet may go.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/nf/types.h"

namespace flowshift::qos {

// Sixteenths of a nanosecond: the smallest frame takes a hundred of them at 100 Gbps.
using Ticks = std::uint64_t;
constexpr Ticks kTicksPerNano = 16;

class Rate {
 public:
  Rate(double bits_per_second, double burst_bytes)
      : per_byte_(std::llround(8.0 * kSecond * kTicksPerNano * kFraction / bits_per_second)),
        depth_(std::llround(8.0 * kSecond * kTicksPerNano * burst_bytes / bits_per_second)) {}

  // When the bucket will have that many bytes. A full one has any number, and owes the rest.
  Nanos ready_at(Ticks full_at, std::uint32_t bytes) const {
    const Ticks ready = std::min(full_at, elapsed(depth_, full_at + cost_of(bytes)));
    return (ready + kTicksPerNano - 1) / kTicksPerNano;
  }
  Ticks after_taking(Ticks full_at, std::uint32_t bytes, Nanos now) const {
    return std::max(full_at, now * kTicksPerNano) + cost_of(bytes);
  }

 private:
  static constexpr std::uint64_t kFraction = 1U << 16U;

  // Rounded up, so that the rate is never exceeded.
  Ticks cost_of(std::uint32_t bytes) const {
    return (bytes * per_byte_ + kFraction - 1) / kFraction;
  }

  std::uint64_t per_byte_;  // In fractions of a tick.
  Ticks depth_;
};

// A bucket that all cores draw on, without a lock. While it has plenty, each core draws a little
// ahead, so that most packets touch no shared line.
class SharedBucket {
 public:
  SharedBucket(double bits_per_second, double burst_bytes, std::size_t cores)
      : rate_(bits_per_second, burst_bytes),
        advance_(static_cast<std::uint32_t>(burst_bytes / 4 / static_cast<double>(cores))),
        most_credit_(static_cast<std::uint32_t>(burst_bytes)),
        credits_(cores) {}

  // False if the bytes are not there now.
  bool try_take(CoreId core, std::uint32_t bytes, Nanos now) {
    std::uint32_t& credit = credits_[core].bytes;
    if (credit < bytes) [[unlikely]] {
      const std::uint32_t lacking = bytes - credit;
      if (try_draw(lacking + advance_, now)) {
        credit += advance_;
      } else if (!try_draw(lacking, now)) {
        return false;
      }
      credit += lacking;
    }
    credit -= bytes;
    return true;
  }
  void give_back(CoreId core, std::uint32_t bytes) {
    credits_[core].bytes = std::min(credits_[core].bytes + bytes, most_credit_);
  }

  // Takes the bytes in any case, and returns when they may be sent, or 0 for at once. So callers
  // are served in the order in which they asked, whichever core they are on.
  Nanos reserve(CoreId core, std::uint32_t bytes, Nanos now) {
    if (try_take(core, bytes, now)) return 0;
    const std::uint32_t lacking = bytes - std::exchange(credits_[core].bytes, 0);
    Ticks full_at = full_at_.load(std::memory_order_relaxed);
    while (!advance(full_at, lacking, now)) {
    }
    return rate_.ready_at(full_at, lacking);
  }

 private:
  struct alignas(kCacheLine) Credit {
    std::uint32_t bytes = 0;
  };

  bool try_draw(std::uint32_t bytes, Nanos now) {
    Ticks full_at = full_at_.load(std::memory_order_relaxed);
    while (rate_.ready_at(full_at, bytes) <= now) {
      if (advance(full_at, bytes, now)) return true;
    }
    return false;
  }

  bool advance(Ticks& full_at, std::uint32_t bytes, Nanos now) {
    return full_at_.compare_exchange_weak(full_at, rate_.after_taking(full_at, bytes, now),
                                          std::memory_order_relaxed);
  }

  Rate rate_;
  std::uint32_t advance_;
  std::uint32_t most_credit_;
  std::vector<Credit> credits_;
  alignas(kCacheLine) std::atomic<Ticks> full_at_{0};
};

}  // namespace flowshift::qos
