#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workers/engine/handoff/hold_drainer.h"
#include "workers/engine/handoff/ring_writer.h"
#include "workers/engine/receiver.h"
#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/executor.h"

namespace flowshift {

// One core's part in the two changes that alter how packets reach their owner: a receive queue
// passing to another core, and RETA buckets moving to another queue (a rehome). In both, packets
// take the new path only once the owners have taken every packet from the old one.
class QueueProtocol {
 public:
  QueueProtocol(SharedState& shared_state, CoreId self, Receiver& receiver, Executor& executor,
                RingWriter& ring_writer, HoldBuffer& hold_buffer);

  void pass(QueueId queue, CoreId to);
  void adopt(QueueId queue);

  // The steps of the rehome in SharedState::rehome_targets. Each ends with a report.
  void arm(QueueId queue);
  void drain(QueueId queue);
  void release(QueueId queue);

  bool is_waiting() const { return !tasks_.empty(); }
  // True if it made progress.
  bool advance();

 private:
  enum class Stage : std::uint8_t { kPassing, kDraining, kFlushing, kReleasing, kDone };

  struct Task {
    ReceiveQueue* queue;
    Stage stage;
    CoreId next_reader;
    std::optional<HoldDrainer> drainer;
  };

  bool advance(Task& task);
  bool release_some(Task& task);
  void note_last_pushed(ReceiveQueue& queue) const;
  bool is_flushed(const ReceiveQueue& queue) const;
  void finish_step(Task& task);

  SharedState* shared_state_;
  CoreId self_;
  Io* io_;
  Receiver* receiver_;
  Executor* executor_;
  RingWriter* ring_writer_;
  HoldBuffer* hold_buffer_;
  std::vector<Task> tasks_;  // At most one per queue, and reserved for that.
};

}  // namespace flowshift
