#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "workers/base/random.h"
#include "workers/base/time.h"
#include "workers/engine/stats.h"
#include "workers/nf/flow.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Chooses which packets to time, about one every 20 microseconds whatever the packet rate.
class Sampler {
 public:
  Sampler(Ring<Sample>& samples, std::size_t shards, std::uint64_t seed)
      : samples_(&samples), random_(seed), ceilings_(shards) {}

  // How many packets go by before the next that it times.
  std::size_t untimed() const { return untimed_; }
  // Counts off at most that many. False, with none counted, if the next is to be timed.
  bool skip(std::size_t packets) {
    if (untimed_ == 0) return false;
    untimed_ -= packets;
    return true;
  }

  void record(const Flow& flow, ShardId shard, Nanos start, Nanos end, bool cached = false) {
    const Nanos cost = plausible(elapsed(start, end), ceilings_[shard]);
    typical_cost_ = (15 * typical_cost_ + cost) / 16;
    quantum_ = std::clamp<std::size_t>(kQuantum / (typical_cost_ + 1), 1, kMaxQuantum);
    samples_->try_send({.flow = flow.id,
                        .nanos = static_cast<std::uint32_t>(cost),
                        .weight = stride_,
                        .shard = shard,
                        .priority = flow.priority,
                        .cached = cached});

    const Nanos gap = elapsed(last_sample_, end);
    last_sample_ = end;
    if (gap < kPeriod / 2 && stride_ < kMaxStride) stride_ *= 2;
    if (gap > kPeriod * 2 && stride_ > 1) stride_ /= 2;
    // At random, so that periodic traffic cannot hide a flow.
    untimed_ = random_.below(2 * stride_ - 1);
  }

  Nanos typical_cost() const { return typical_cost_; }
  // How many packets typically take kQuantum.
  std::size_t quantum() const { return quantum_; }

 private:
  static constexpr Nanos kPeriod = 20 * kMicrosecond;
  static constexpr std::size_t kMaxQuantum = 128;
  static constexpr Nanos kSlack = 2 * kMicrosecond;
  static constexpr std::uint16_t kMaxStride = 1024;

  // A thread that lost its CPU inside the chain must not make the flow look heavy. So a time far
  // above the usual is believed only as it recurs in the same shard.
  Nanos plausible(Nanos measured, Nanos& ceiling) const {
    const Nanos limit = std::min(std::max(ceiling, 8 * typical_cost_ + kSlack), kSecond);
    ceiling = measured > limit ? 4 * limit : ceiling - ceiling / 32;
    return std::min(measured, limit);
  }

  Ring<Sample>* samples_;
  Random random_;
  std::vector<Nanos> ceilings_;  // By shard.
  std::size_t untimed_ = 0;
  std::size_t quantum_ = 1;
  std::uint16_t stride_ = 1;
  Nanos typical_cost_ = 0;
  Nanos last_sample_ = 0;
};

}  // namespace flowshift
