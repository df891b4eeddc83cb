#pragma once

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

}  // namespace flowshift
