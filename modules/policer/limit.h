#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "workers/nf/argument.h"

namespace flowshift::policer {

// Zeroed, it is full.
struct Bucket {
  std::uint64_t spent;  // In tokens.
  Nanos clock;
  Nanos abandoned_clock;  // The furthest that it had come before a step back.
};

// A rate and a burst. A token is a billionth of a bit or of a packet, so that each nanosecond earns
// a whole number of them and nothing is ever rounded.
class Limit {
 public:
  Limit(const Argument& rate, const std::optional<Argument>& burst);

  // Takes the packet's tokens, if the bucket has them. A full bucket admits even a packet that is
  // larger than itself, and owes the rest.
  bool admits(Bucket& bucket, std::uint32_t wire_length, Nanos now) const {
    refill(bucket, now);
    const std::uint64_t cost =
        counts_packets_ ? kPerPacket : std::min<std::uint64_t>(wire_length, kMaxBytes) * kPerByte;
    if (bucket.spent != 0 && bucket.spent + cost > depth_) return false;
    bucket.spent += cost;
    return true;
  }

 private:
  static constexpr std::uint64_t kPerPacket = kSecond;
  static constexpr std::uint64_t kPerByte = 8 * kSecond;
  static constexpr std::uint64_t kMaxBytes = 1U << 30U;
  static_assert(kMaxBytes <= kNever / kPerByte / 2, "a burst and a packet must add up in 64 bits");

  // A step back in time earns nothing, and neither does the return from it. So a stray timestamp
  // fills no bucket, and a clock that was set back starves no flow.
  void refill(Bucket& bucket, Nanos now) const {
    if (now < bucket.clock) bucket.abandoned_clock = std::max(bucket.abandoned_clock, bucket.clock);
    if (now >= bucket.abandoned_clock)
      bucket.clock = std::max(bucket.clock, bucket.abandoned_clock);
    const __uint128_t earned = __uint128_t{elapsed(bucket.clock, now)} * per_second_;
    bucket.spent -= static_cast<std::uint64_t>(std::min<__uint128_t>(earned, bucket.spent));
    bucket.clock = now;
  }

  bool counts_packets_;
  std::uint64_t per_second_;  // Bits or packets, which is also tokens per nanosecond.
  std::uint64_t depth_;
};

}  // namespace flowshift::policer
