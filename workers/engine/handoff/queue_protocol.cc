#include "workers/engine/handoff/queue_protocol.h"

#include <algorithm>

namespace flowshift {

QueueProtocol::QueueProtocol(SharedState& shared_state, CoreId self, Receiver& receiver,
                             Executor& executor, RingWriter& ring_writer, HoldBuffer& hold_buffer)
    : shared_state_(&shared_state),
      self_(self),
      io_(shared_state.core_context(self).io),
      receiver_(&receiver),
      executor_(&executor),
      ring_writer_(&ring_writer),
      hold_buffer_(&hold_buffer) {
  tasks_.reserve(shared_state.queue_count());
}

void QueueProtocol::pass(QueueId queue, CoreId to) {
  ReceiveQueue& leaving = shared_state_->queue(queue);
  receiver_->stop_reading(leaving);
  note_last_pushed(leaving);
  tasks_.push_back({.queue = &leaving, .stage = Stage::kPassing, .next_reader = to});
}

void QueueProtocol::adopt(QueueId queue) {
  receiver_->start_reading(shared_state_->queue(queue));
  ring_writer_->report(Report::Kind::kQueueAdopted, queue);
}

void QueueProtocol::arm(QueueId queue) {
  std::vector<BucketState>& buckets = shared_state_->queue(queue).buckets;
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    if (shared_state_->rehome_targets[bucket] == queue) buckets[bucket] = BucketState::kArriving;
  }
  ring_writer_->report(Report::Kind::kRehomeStepDone, queue);
}

void QueueProtocol::drain(QueueId queue) {
  shared_state_->queue(queue).rehome_drain.begin(*io_, queue);
  tasks_.push_back({.queue = &shared_state_->queue(queue), .stage = Stage::kDraining});
}

void QueueProtocol::release(QueueId queue) {
  ReceiveQueue& target = shared_state_->queue(queue);
  // Priority packets cannot be told from the others until they leave this hold.
  const auto pace = shared_state_->config.serves_priority_first() ? HoldDrainer::Pace::kEager
                                                                  : HoldDrainer::Pace::kGradual;
  tasks_.push_back({.queue = &target,
                    .stage = Stage::kReleasing,
                    .drainer = HoldDrainer(*hold_buffer_, target.held,
                                           shared_state_->regular_limit(), io_->now(), pace)});
}

bool QueueProtocol::advance() {
  bool advanced = false;
  for (Task& task : tasks_) advanced = advance(task) || advanced;
  std::erase_if(tasks_, [](const Task& task) { return task.stage == Stage::kDone; });
  return advanced;
}

bool QueueProtocol::advance(Task& task) {
  ReceiveQueue& queue = *task.queue;
  switch (task.stage) {
    case Stage::kPassing:
      if (!is_flushed(queue)) return false;
      task.stage = Stage::kDone;
      ring_writer_->send_marker(task.next_reader, Message::kAdopt, queue.id);
      return true;
    case Stage::kDraining:
      if (!queue.rehome_drain.is_done()) return false;
      for (std::size_t bucket = 0; bucket < queue.buckets.size(); ++bucket) {
        const QueueId target = shared_state_->rehome_targets[bucket];
        if (target != kNoQueue && target != queue.id) queue.buckets[bucket] = BucketState::kGone;
      }
      note_last_pushed(queue);
      task.stage = Stage::kFlushing;
      return true;
    case Stage::kFlushing:
      if (!is_flushed(queue)) return false;
      finish_step(task);
      return true;
    case Stage::kReleasing:
      return release_some(task);
    case Stage::kDone:
      break;
  }
  return false;
}

bool QueueProtocol::release_some(Task& task) {
  if (!task.drainer) return false;
  const std::size_t released = task.drainer->turn(
      executor_->quantum(), io_->now(),
      [&](std::size_t limit, std::size_t count) {
        return ring_writer_->has_room(CoreSet::first(shared_state_->config.cores), limit, count);
      },
      [&](Batch packets) { receiver_->steer(*task.queue, packets, io_->now()); });
  if (!task.drainer->is_done()) return released != 0;
  std::ranges::replace(task.queue->buckets, BucketState::kArriving, BucketState::kAccepted);
  finish_step(task);
  return true;
}

void QueueProtocol::finish_step(Task& task) {
  task.stage = Stage::kDone;
  ring_writer_->report(Report::Kind::kRehomeStepDone, task.queue->id);
}

// For this core itself what matters is the wire: frames that are not IP leave from their reader.
void QueueProtocol::note_last_pushed(ReceiveQueue& queue) const {
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    queue.last_pushed[core] = core == self_
                                  ? executor_->transmitter().transmitted()
                                  : ring_writer_->ring_to(core, RingKind::kPriority).pushed();
  }
}

bool QueueProtocol::is_flushed(const ReceiveQueue& queue) const {
  const auto cores = core_ids(shared_state_->config.cores);
  return std::ranges::all_of(cores, [&](CoreId core) {
    const std::uint64_t last = queue.last_pushed[core];
    return core == self_ ? io_->is_on_wire(last)
                         : ring_writer_->ring_to(core, RingKind::kPriority).done() >= last;
  });
}

}  // namespace flowshift
