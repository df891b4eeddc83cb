#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

namespace flowshift {

// A duration, or a time on the host's clock, which may be virtual.
using Nanos = std::uint64_t;

constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000 * kMicrosecond;
constexpr Nanos kSecond = 1'000 * kMillisecond;
constexpr Nanos kMinute = 60 * kSecond;
constexpr Nanos kHour = 60 * kMinute;
constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

// Cores' clocks may differ a little, so a later event can bear an earlier time.
constexpr Nanos elapsed(Nanos from, Nanos to) { return to > from ? to - from : 0; }

// Wraps after 49 days, which is why timeouts are limited to 14.
using Millis = std::uint32_t;
constexpr Millis to_millis(Nanos time) { return static_cast<Millis>(time / kMillisecond); }

// As elapsed(). A gap of over 48 days means that `then` is slightly after `now`, and gives 0.
constexpr Nanos time_since(Millis then, Millis now) {
  const Millis gap = now - then;
  return gap > to_millis(48 * 24 * kHour) ? 0 : gap * kMillisecond;
}

// Since the Unix epoch.
inline Nanos real_time() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace flowshift
