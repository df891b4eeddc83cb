#pragma once

#include <cstddef>
#include <vector>

#include "workers/engine/handoff/queue_protocol.h"
#include "workers/engine/handoff/ring_writer.h"
#include "workers/engine/handoff/shard_protocol.h"
#include "workers/engine/receiver.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"
#include "workers/engine/slow_path/flow_ager.h"
#include "workers/engine/slow_path/owner.h"

namespace flowshift {

// One core's event loop. Every core can read queues, own shards and run other cores' flows; the
// plan decides which it does. One thread at a time may call it.
class alignas(kCacheLine) Core {
 public:
  Core(SharedState& shared_state, CoreId self, const Placement& placement);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  // A bounded amount of work, without locks or allocation. False if it found none.
  bool poll();
  // After a poll that found nothing: when to poll again, unless Io::wake() comes first.
  Nanos next_poll() const;

  // For a scheduler, between polls.
  bool reads_a_queue() const { return receiver_.is_reading(); }
  // It has a step of a hand-off to take, which nothing will signal.
  bool is_waiting() const { return shard_protocol_.is_waiting() || queue_protocol_.is_waiting(); }
  // The arrival of the oldest packet that other cores have sent it; kNever if there is none.
  Nanos oldest_arrival() const;
  Executor& executor() { return executor_; }

 private:
  void obey(const Command& command);
  std::size_t read_inputs(bool seeks_priority);
  std::size_t read_ring(CoreId from, std::size_t most_executed);

  SharedState* shared_state_;
  CoreId self_;
  CoreContext* core_context_;
  std::vector<Ring<Packet>*> inbox_;  // By sender.
  std::size_t senders_;               // A task hears only from the planned cores.
  HoldBuffer hold_buffer_;
  RingWriter ring_writer_;
  Executor executor_;
  Owner owner_;
  Receiver receiver_;
  ShardProtocol shard_protocol_;
  QueueProtocol queue_protocol_;
  FlowAger flow_ager_;
};

}  // namespace flowshift
