#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "workers/nf/context.h"

namespace flowshift {

// The part of a function that queues packets and releases them later, as a shaper does. It runs
// on a shard's owner, after the lookup and before the chain, in both directions. In a hand-off, a
// shard's queued packets move to the new owner with the shard's table. No call may allocate, block
// or throw.
class Keeper {
 public:
  // The context of one call of release().
  class Turn {
   public:
    Turn(Nanos time, bool must_flush, Context& its_context)
        : now(time), is_flush(must_flush), context(its_context) {}
    virtual ~Turn() = default;

    // Whether the shard's onward rings have room for all that this call may release.
    virtual bool has_room(ShardId shard) const = 0;

    const Nanos now;
    // The engine is being emptied, so every packet is due.
    const bool is_flush;
    Context& context;
  };

  virtual ~Keeper() = default;

  // Called before the first packet, with the offset of the function's state in each Flow. Only the
  // keeper may use that state.
  virtual void place_state(std::size_t offset) = 0;

  // Returns nothing if it has queued a copy of the Packet. Otherwise the verdict says whether the
  // packet continues at once or is dropped.
  virtual std::optional<Verdict> offer(Packet& packet, Nanos now, Context& context) = 0;
  // Fills `room` from the front with packets that are due, and returns how many.
  virtual std::size_t release(const Turn& turn, std::span<Packet> room) = 0;
  // The latest time at which the core must call release(), or kNever if it has nothing queued.
  virtual Nanos next_release(CoreId core) const = 0;

  // A hand-off pauses a shard, and none of the shard's packets may be released until resume(). That
  // call may come from another core.
  virtual void pause(CoreId core, ShardId shard) = 0;
  virtual void resume(CoreId core, ShardId shard) = 0;

  virtual bool has_packets_of(Flow& flow) const = 0;
};

}  // namespace flowshift
