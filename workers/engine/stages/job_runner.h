#pragma once

#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/owner.h"

namespace flowshift {

// One core's part in ShardJobs.
class JobRunner {
 public:
  JobRunner(SharedState& shared_state, CoreId self, const Owner& owner)
      : shared_state_(&shared_state), self_(self), owner_(&owner) {}

  // True if it took a step. While packets wait, it leaves them most of the core's time.
  [[gnu::noinline]] bool step(bool is_behind) {
    constexpr Nanos kRestPerStep = 4;
    Io& io = *shared_state_->core_context(self_).io;
    const std::size_t shards = shared_state_->config.shards;
    if (is_behind && io.now() < rests_until_) return false;
    for (std::size_t tried = 0; tried < shards; ++tried, shard_ = (shard_ + 1U) & (shards - 1)) {
      if (!owner_->is_at_rest(shard_) || !shared_state_->jobs.is_due(shard_)) continue;
      const Nanos start = io.now();
      shared_state_->jobs.step({.core = self_, .shard = shard_, .owner = owner_});
      const Nanos end = io.now();
      rests_until_ = end + std::min(kRestPerStep * elapsed(start, end), kMillisecond);
      return true;
    }
    return false;
  }

 private:
  SharedState* shared_state_;
  CoreId self_;
  const Owner* owner_;
  ShardId shard_ = 0;
  Nanos rests_until_ = 0;
};

}  // namespace flowshift
