#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "workers/engine/engine.h"
#include "workers/tools/rig/workload.h"

namespace flowshift {

struct Feed {
  // The most packets that one read returns.
  std::size_t burst = kBatch;
  // Between a queue's packets; 0 for as fast as the engine takes them.
  Nanos gap = 0;
};

// An engine on real threads, fed from memory, with no file or driver to blur a measurement. Each
// frame goes to the queue of its shard's first owner, and is copied into a buffer as it is read.
class Rig {
 public:
  // In nanoseconds per packet played.
  struct Timing {
    double wall;
    std::vector<double> busy;  // By core.
    double receiving;          // The part of all `busy` that went on reading and parsing.
  };

  // Plays the frames once, to open their flows.
  Rig(Config config, const Placement& placement, std::span<const SmallFrame> frames);
  ~Rig();

  // These take the place of the frames.
  void load(std::span<const SmallFrame> frames) {
    load(frames, engine_->shared_state().chains.steering());
  }
  // Each goes to the queue that another engine's steering would give it.
  void load(std::span<const SmallFrame> frames, const Steering& steering);

  // Plays every frame once, and calls `meanwhile` every millisecond or so. Throws
  // std::runtime_error if a packet is dropped or reordered.
  Timing play(Feed feed = {}, const std::function<void()>& meanwhile = {});

  const Timing& opening() const { return opening_; }
  Engine& engine() { return *engine_; }

 private:
  struct Queue;
  class Port;

  std::uint64_t sum(Counter CoreStats::* counter) const;
  Nanos receiving_ns() const;

  std::vector<Queue> queues_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::unique_ptr<Engine> engine_;
  std::vector<ShardAssignment> first_routes_;
  std::size_t frames_ = 0;
  std::uint64_t offered_ = 0;
  Timing opening_;
};

}  // namespace flowshift
