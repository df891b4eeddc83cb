#pragma once

#include <cstdint>

#include "workers/base/time.h"

namespace flowshift {

struct Rate {
  enum class Unit : std::uint8_t { kMax, kSpeed, kPacketsPerSecond, kBitsPerSecond };
  Unit unit = Unit::kMax;
  double value = 0;

  bool is_paced() const { return unit != Unit::kMax; }
};

// When each packet of a replay is due, counted from its start. Every time is worked out from the
// start and not from the packet before, so rounding does not add up.
class Schedule {
 public:
  explicit Schedule(Rate rate) : rate_(rate) {}

  // `trace_offset` is the packet's place on the trace's own clock.
  Nanos next(Nanos trace_offset, std::uint32_t wire_length) {
    const long double due = progress(trace_offset) / rate_.value;
    ++packets_;
    bits_ += 8 * std::uint64_t{wire_length};
    constexpr Nanos kLatest = kNever / 2;
    return due < kLatest ? static_cast<Nanos>(due) : kLatest;
  }

 private:
  long double progress(Nanos trace_offset) const {
    if (rate_.unit == Rate::Unit::kSpeed) return trace_offset;
    const bool by_packets = rate_.unit == Rate::Unit::kPacketsPerSecond;
    return static_cast<long double>(by_packets ? packets_ : bits_) * kSecond;
  }

  Rate rate_;
  std::uint64_t packets_ = 0;
  std::uint64_t bits_ = 0;
};

}  // namespace flowshift
