#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/agent/rehomer.h"
#include "workers/engine/fabric.h"

namespace flowshift {

// Leads the engine from where it is to the latest goal: at most one hand-off per shard at a time,
// different shards at once, and receive queues only while no hand-off runs. It never waits and
// never forces a step, so a stalled core only delays the hand-offs that need it.
class Coordinator {
 public:
  struct Moves {
    std::uint64_t shard = 0;
    std::uint64_t flow = 0;
    std::uint64_t ratio = 0;
    std::uint64_t queue = 0;
  };

  // `placement` is the one that the engine was built with.
  Coordinator(Fabric& fabric, const Placement& placement, Reta* reta = nullptr);

  // While idle: goes on with another engine, which was built with the present placement.
  void switch_to(Fabric& fabric) {
    fabric_ = &fabric;
    rehomer_.switch_to(fabric);
  }

  void aim_for(Placement goal);
  // Starts nothing more, and lets what runs finish.
  void abandon_goal() { is_abandoned_ = true; }

  // Takes the cores' reports, and starts whatever can start. Only a RETA needs the time.
  void step(Nanos now = 0);

  // The goal is in force, though the RETA may still lag behind it.
  bool is_settled() const { return running_ == 0 && queues_moving_ == 0 && !has_work_; }
  // Nothing is under way, or about to be.
  bool is_idle() const {
    return running_ == 0 && queues_moving_ == 0 && !rehomer_.is_running() &&
           (!has_work_ || is_abandoned_);
  }
  const Rehomer::Tally& rehomes() const { return rehomer_.tally(); }
  const Placement& placement() const { return current_; }
  const Moves& moves() const { return moves_; }

  // Counting both ends of what is moving.
  CoreSet working_cores() const;
  CoreSet cores_in_use() const;

 private:
  void finish(const Report& report);
  bool pursue_goal();
  void move_queues();
  bool start_handoffs();

  Fabric* fabric_;
  Placement current_;
  Placement goal_;
  std::vector<bool> is_running_;  // By shard.
  std::vector<CoreId> next_readers_;
  std::size_t running_ = 0;
  std::size_t queues_moving_ = 0;
  bool has_work_ = false;
  bool is_abandoned_ = false;
  Rehomer rehomer_;
  Moves moves_;
};

}  // namespace flowshift
