#pragma once

#include <cstddef>

#include "workers/engine/executor.h"
#include "workers/engine/fabric.h"
#include "workers/engine/owner.h"

namespace flowshift {

// Ends idle flows. It walks a core's tables at an even pace, a few buckets per poll, so a flow
// outlives its timeout by about a quarter of the shortest timeout, and by at most 15 seconds.
// While the table is crowded, flows that never became connections go early.
class Sweeper {
 public:
  Sweeper(Fabric& fabric, CoreId self, const Owner& owner, Executor& executor);

  // Call it between batches only: it frees entries.
  void sweep(Nanos now, bool is_busy) {
    if (now >= next_sweep_) catch_up(now, is_busy);
  }
  Nanos next_sweep() const { return next_sweep_; }

 private:
  void catch_up(Nanos now, bool is_busy);
  bool end_if_due(Flow& flow, Nanos idle, Nanos now);

  Fabric* fabric_;
  Station* station_;
  const Owner* owner_;
  Executor* executor_;
  Nanos period_;
  Nanos swept_until_ = 0;
  Nanos next_sweep_ = 0;
  ShardId shard_ = 0;
  std::size_t buckets_swept_ = 0;
};

}  // namespace flowshift
