#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "workers/engine/handoff/ring_writer.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"

namespace flowshift {

// One core's calls to the Keeper of each chain: a function, such as `qos`, that delays packets.
class Keepers {
 public:
  Keepers(SharedState& shared_state, CoreId self, Executor& executor,
          const RingWriter& ring_writer);

  static bool are_needed(const ChainSet& chains);

  // Takes packets that have been looked up, and returns those that go on at once.
  Batch offer(std::span<Packet*> packets, Nanos now);
  // Returns the packets whose delay is over. They stay valid until the next call.
  Batch release(Nanos now);
  Nanos next_release() const;

  void pause(ShardId shard);
  void resume(ShardId shard);
  bool has_packets_of(Flow& flow) const;

 private:
  class Turn;

  std::array<Packet, kBatch> released_;
  std::array<Packet*, kBatch> batch_;
  SharedState* shared_state_;
  CoreId self_;
  Executor* executor_;
  const RingWriter* ring_writer_;
  std::size_t most_released_;
  std::vector<Keeper*> by_chain_;  // Null for a chain that has none.
  std::vector<Keeper*> all_;
};

}  // namespace flowshift
