#pragma once

#include <array>

#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"
#include "workers/engine/slow_path/sharder.h"
#include "workers/engine/slow_path/slow_lookup.h"

namespace flowshift {

// Finds each packet's flow in its shard's table. It takes a short cut for the usual packets of
// established flows, and leaves the rest to SlowLookup.
class Lookup {
 public:
  Lookup(SharedState& shared_state, CoreId self, Executor& executor);

  // Takes at most kBatch packets of shards whose tables this core has, and sets their flow, chain,
  // direction and class. A packet that gets no flow is dropped, and its `flow` is null. True if
  // every packet got a flow. `run_here`: they will all run on this core, and soon. `opens_regular`:
  // a new regular flow gets an entry. In an overload it is dropped before that.
  bool resolve(Batch packets, Nanos now, bool run_here, bool opens_regular = true) {
    slow_.begin_batch(opens_regular);
    return channel_ != nullptr ? resolve_by_tag(packets, now, run_here)
                               : resolve_by_hash(packets, now, run_here);
  }

 private:
  bool resolve_by_hash(Batch packets, Nanos now, bool run_here);
  bool resolve_by_tag(Batch packets, Nanos now, bool run_here);
  [[gnu::noinline, gnu::flatten]] bool resolve_staggered(Batch packets, bool run_here);
  void prefetch_own_states(Batch packets) const;
  bool confirm_guess(Packet& packet, Flow* flow, Millis now) const;

  std::array<Millis, kBatch> times_;  // The flow times of the packets at hand.
  SharedState* shared_state_;
  CoreId self_;
  Millis shortest_timeout_;
  Io* io_;
  NicTable::Channel* channel_;  // Null without a SmartNIC.
  Sharder sharder_;
  Established established_;
  SlowLookup slow_;
};

}  // namespace flowshift
