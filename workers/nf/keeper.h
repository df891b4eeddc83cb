#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "workers/nf/context.h"

namespace flowshift {

// The part of a function that keeps packets back and lets them go later, as a shaper does. It runs
// on a shard's owner, after the lookup and before the chain, in both directions. What it keeps for
// a shard changes hands with the shard's table. No call may allocate, block or throw.
class Keeper {
 public:
  // One core's visit.
  class Turn {
   public:
    Turn(Nanos time, bool must_flush, Context& its_context)
        : now(time), is_flush(must_flush), context(its_context) {}
    virtual ~Turn() = default;

    // Whether the rings ahead can take all that this turn may release.
    virtual bool has_room(ShardId shard) const = 0;

    const Nanos now;
    // The engine is being emptied, so every packet is due.
    const bool is_flush;
    Context& context;
  };

  virtual ~Keeper() = default;

  // Before any packet: its function's state is that far into each Flow. Only the keeper may use it.
  virtual void place_state(std::size_t offset) = 0;

  // Nothing if it has kept a copy. Otherwise the packet goes on at once, or is dropped.
  virtual std::optional<Verdict> offer(Packet& packet, Nanos now, Context& context) = 0;
  // Fills `room` from the front with packets that are due, and returns how many.
  virtual std::size_t release(const Turn& turn, std::span<Packet> room) = 0;
  // At the latest; kNever if the core has nothing to release.
  virtual Nanos next_release(CoreId core) const = 0;

  // From a hand-off's fence until its end, none of the shard's packets is released. The core that
  // resumes it may be another.
  virtual void pause(CoreId core, ShardId shard) = 0;
  virtual void resume(CoreId core, ShardId shard) = 0;

  virtual bool has_packets_of(Flow& flow) const = 0;
};

}  // namespace flowshift
