#pragma once

#include <cstddef>
#include <vector>

#include "workers/engine/executor.h"
#include "workers/engine/fabric.h"
#include "workers/engine/outbox.h"
#include "workers/engine/owner.h"

namespace flowshift {

// A core as the reader of receive queues: it parses each packet and sends it to its shard's owner.
class Receiver {
 public:
  Receiver(Fabric& fabric, CoreId self, Owner& owner, Executor& executor, Outbox& outbox);

  // Takes a batch from each queue, and returns the size of the largest.
  std::size_t receive();
  Nanos next_arrival() const;

  void switch_owner(ShardId shard, CoreId owner);

  // A queue changes reader only once the owners have taken all that was forwarded from it.
  void adopt(QueueId queue) { reading_.push_back(&fabric_->queue(queue)); }
  void begin_passing(QueueId queue, CoreId to);
  bool continue_passing();
  bool is_passing() const { return !passing_.empty(); }

 private:
  std::size_t receive_from(ReceiveQueue& queue);
  bool has_drained(const ReceiveQueue& queue) const;

  Fabric* fabric_;
  CoreId self_;
  Io* io_;
  Owner* owner_;
  Executor* executor_;
  Outbox* outbox_;
  // Both reserved for all queues.
  std::vector<ReceiveQueue*> reading_;
  std::vector<ReceiveQueue*> passing_;
};

}  // namespace flowshift
