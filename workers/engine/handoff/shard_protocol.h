#pragma once

#include <cstdint>
#include <vector>

#include "workers/engine/handoff/ring_writer.h"
#include "workers/engine/receiver.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"
#include "workers/engine/slow_path/owner.h"

namespace flowshift {

// One core's part in the hand-off protocol of docs/handoff.md. Each handler is called between
// batches, when every packet before its marker has been dealt with, and none of them waits.
class ShardProtocol {
 public:
  ShardProtocol(SharedState& shared_state, CoreId self, Receiver& receiver, Owner& owner,
                Executor& executor, RingWriter& ring_writer);

  void begin(ShardId shard);
  void handle(Message marker, ShardId shard, CoreId from, RingKind kind);

  // Takes the steps that wait for something other than a marker. True if it took any.
  bool advance();
  bool is_waiting() const { return !owed_acks_.empty() || owner_->is_releasing(); }

 private:
  struct OwedAck {
    ShardId shard;
    CoreId to;
    RingKind kind;  // Of the ring that its fence came by.
    std::uint64_t transmitted;
    RingPosition after;
  };

  struct AcksDue {
    std::uint8_t priority = 0;
    std::uint8_t regular = 0;
  };

  void switch_and_mark(ShardId shard);
  void count_mark(ShardId shard);
  void fence(ShardId shard);
  void count_ack(ShardId shard, RingKind kind);
  void tell_new_owner(Message marker, ShardId shard);

  SharedState* shared_state_;
  CoreId self_;
  Io* io_;
  Receiver* receiver_;
  Owner* owner_;
  Executor* executor_;
  RingWriter* ring_writer_;
  // By shard, at its old owner.
  std::vector<std::uint8_t> marks_received_;
  std::vector<AcksDue> acks_due_;
  // A keeper's queues go with the table, and it could send regular packets from them at once.
  bool grants_early_;
  std::vector<OwedAck> owed_acks_;  // Reserved for all shards.
};

}  // namespace flowshift
