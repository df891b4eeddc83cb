// Work on whole shards that the control thread has their owners do, a little between two polls.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "workers/flow/flow_table.h"

namespace flowshift {

class Owner;

struct ShardVisit {
  CoreId core;
  ShardId shard;
  const Owner* owner;  // Null while no core runs.
};

class ShardJob {
 public:
  // At most some tens of microseconds of work, without locks or allocation. True once the shard is
  // done. A shard that moves meanwhile gets its next step from its new owner.
  virtual bool step(const ShardVisit& visit) = 0;

 protected:
  ~ShardJob() = default;
};

// One job at a time.
class ShardJobs {
 public:
  explicit ShardJobs(std::size_t shards) : is_due_(shards) {}

  // Once it is false, the control thread sees all that the steps wrote.
  bool is_running() const { return left_.load(std::memory_order_acquire) != 0; }
  // For the control thread, which then wakes the owners.
  void post(ShardJob& job, std::span<const ShardId> shards) {
    job_ = &job;
    left_.store(shards.size(), std::memory_order_relaxed);
    for (const ShardId shard : shards) is_due_[shard].store(true, std::memory_order_release);
  }

  bool is_due(ShardId shard) const { return is_due_[shard].load(std::memory_order_acquire); }
  // For a shard that is due.
  void step(const ShardVisit& visit) {
    if (!job_->step(visit)) return;
    is_due_[visit.shard].store(false, std::memory_order_relaxed);
    left_.fetch_sub(1, std::memory_order_release);
  }

  // For the control thread, while no core runs. It calls `between` after each step.
  void finish_here(auto between) {
    for (std::size_t number = 0; number < is_due_.size(); ++number) {
      for (const auto shard = static_cast<ShardId>(number); is_due(shard); between())
        step({.core = 0, .shard = shard, .owner = nullptr});
    }
  }

 private:
  ShardJob* job_ = nullptr;
  std::vector<std::atomic<bool>> is_due_;
  alignas(kCacheLine) std::atomic<std::size_t> left_{0};
};

// Takes the flows of a former engine into this one's chains, where they lie.
class FlowCarrier {
 public:
  // The flow may end of that, or get another alias.
  virtual void carry(CoreId core, ShardId shard, Flow& flow) = 0;

 protected:
  ~FlowCarrier() = default;
};

}  // namespace flowshift
