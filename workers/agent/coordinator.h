#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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
  Coordinator(Fabric& fabric, const Placement& placement);

  void aim_for(Placement goal);
  // Starts nothing more, and lets what runs finish.
  void abandon_goal() { has_work_ = false; }

  // Takes the cores' reports, and starts whatever can start.
  void step();

  bool is_idle() const { return running_ == 0 && queues_moving_ == 0; }
  bool is_settled() const { return is_idle() && !has_work_; }
  const Moves& moves() const { return moves_; }

  // Counting both ends of what is moving.
  CoreSet working_cores() const;
  CoreSet cores_in_use() const;

 private:
  void finish(const Report& report);
  bool move_queues();
  bool start_handoffs();
  void command(CoreId core, Command command);

  Fabric* fabric_;
  Placement current_;
  Placement goal_;
  std::vector<bool> is_running_;  // By shard.
  std::vector<CoreId> next_readers_;
  std::size_t running_ = 0;
  std::size_t queues_moving_ = 0;
  bool has_work_ = false;
  Moves moves_;
};

}  // namespace flowshift
