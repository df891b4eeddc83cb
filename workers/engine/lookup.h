#pragma once

#include <array>

#include "workers/engine/executor.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_lookup.h"

namespace flowshift {

// Finds each packet's flow in its shard's table. It takes a short cut for the usual packets of
// established flows, and leaves the rest to SlowLookup.
class Lookup {
 public:
  Lookup(SharedState& shared_state, CoreId self, Executor& executor);

  // Takes at most kBatch packets of shards whose tables this core has, and sets their flow, chain,
  // direction and class. A packet that gets no flow is dropped, and its `flow` is null. True if
  // there was none such. `run_here`: they will all run on this core, and soon.
  bool resolve(Batch packets, Nanos now, bool run_here) {
    return channel_ != nullptr ? resolve_by_tag(packets, now, run_here)
                               : resolve_by_hash(packets, now, run_here);
  }

 private:
  // What a packet's port says of it.
  struct Ingress {
    KeyScope untagged;                      // With a protocol of 0.
    std::array<std::uint8_t, 2> side_bits;  // By direction; see Flow::side_bit().
  };

  bool resolve_by_hash(Batch packets, Nanos now, bool run_here);
  bool resolve_by_tag(Batch packets, Nanos now, bool run_here);
  template <bool kWithState, bool kExpectsReplies>
  [[gnu::noinline, gnu::flatten]] bool resolve_staggered(Batch packets);
  void prefetch_own_states(Batch packets) const;
  bool resolve_one_by_one(Batch packets);
  template <bool kExpectsReplies>
  bool confirm_guess(Packet& packet, Flow* flow, Millis now) const;
  bool confirm_any_guess(Packet& packet, Flow& flow, Millis now) const;

  std::array<Ingress, 256> ingress_;  // By port.
  std::array<Millis, kBatch> times_;  // The flow times of the packets at hand.
  Millis shortest_timeout_;
  std::uint32_t recent_replies_ = 0;  // A bit for each of the latest batches that ended in one.
  SharedState* shared_state_;
  Io* io_;
  NicTable::Channel* channel_;  // Null without a SmartNIC.
  SlowLookup slow_;
};

}  // namespace flowshift
