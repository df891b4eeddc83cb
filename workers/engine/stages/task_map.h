#pragma once

#include <cstddef>
#include <vector>

#include "workers/nf/config.h"
#include "workers/nf/packet.h"
#include "workers/nf/types.h"

namespace flowshift {

// Where threads share work, planned cores only receive and look up. They pass each packet to a
// *task*: a core that owns no shard, and that whichever thread is free may poll. To the hand-off
// protocol a task is one more executor, and it has a transmit queue of its own, so a flow keeps its
// order however its task moves between threads.
//
// Each planned core has a *pool* of tasks, or dispatchers have one together. A pool is divided
// among *kinds* of packet, which a scheduler wants to tell apart, and each kind's tasks among
// shards.
class TaskMap {
 public:
  explicit TaskMap(const Config& config);

  bool empty() const { return per_pool_ == 0; }

  // For a packet that has been looked up, and that the plan gives to `planned`.
  CoreId task_for(CoreId planned, const Packet& packet) const {
    const std::size_t chain = chains_ == 1 ? 0 : packet.chain;
    return task(planned, chain * classes_ + (packet.priority ? classes_ - 1 : 0), packet.shard);
  }
  // `planned`, and all their tasks that a shard's packets may go to.
  CoreSet with_tasks(CoreSet planned, ShardId shard) const;

  // A pool's tasks are numbered in a row. Without order, all packets go to the first one's rings,
  // and each of the pool's threads runs what it claims there on a task of its own.
  CoreId first_of_pool(CoreId planned) const {
    return static_cast<CoreId>(first_ + (pools_ == 1 ? 0 : planned) * per_pool_);
  }
  std::size_t pool_of(CoreId task) const { return (task - first_) / per_pool_; }
  std::size_t chain_of(CoreId task) const { return kind_of(task) / classes_; }
  bool has_priority(CoreId task) const { return kind_of(task) % classes_ == 1; }
  // Those that can get packets.
  CoreSet tasks() const;

 private:
  CoreId task(CoreId planned, std::size_t kind, ShardId shard) const {
    return static_cast<CoreId>(first_of_pool(planned) + kind * per_kind_ + places_[shard]);
  }
  std::size_t kind_of(CoreId task) const { return (task - first_) % per_pool_ / per_kind_; }

  std::size_t first_;
  std::size_t pools_;
  std::size_t per_pool_;
  std::size_t chains_;
  std::size_t classes_;
  std::size_t per_kind_ = 1;
  std::vector<std::uint8_t> places_;  // By shard, among its kind's tasks.
};

}  // namespace flowshift
