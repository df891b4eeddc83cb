#include "workers/engine/queue_protocol.h"

#include <algorithm>

namespace flowshift {

QueueProtocol::QueueProtocol(Fabric& fabric, CoreId self, Receiver& receiver, Executor& executor,
                             Outbox& outbox, HoldBuffer& hold_buffer)
    : fabric_(&fabric),
      self_(self),
      io_(fabric.station(self).io),
      receiver_(&receiver),
      executor_(&executor),
      outbox_(&outbox),
      hold_buffer_(&hold_buffer) {
  tasks_.reserve(fabric.queue_count());
}

void QueueProtocol::pass(QueueId queue, CoreId to) {
  ReceiveQueue& leaving = fabric_->queue(queue);
  receiver_->stop_reading(leaving);
  note_last_pushed(leaving);
  tasks_.push_back({.queue = &leaving, .stage = Stage::kPassing, .next_reader = to});
}

void QueueProtocol::adopt(QueueId queue) {
  receiver_->start_reading(fabric_->queue(queue));
  outbox_->report(Report::Kind::kQueueAdopted, queue);
}

void QueueProtocol::arm(QueueId queue) {
  std::vector<BucketState>& buckets = fabric_->queue(queue).buckets;
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    if (fabric_->rehome_targets[bucket] == queue) buckets[bucket] = BucketState::kArriving;
  }
  outbox_->report(Report::Kind::kRehomeStepDone, queue);
}

void QueueProtocol::drain(QueueId queue) {
  fabric_->queue(queue).left_to_drain = io_->queue_depth();
  tasks_.push_back({.queue = &fabric_->queue(queue), .stage = Stage::kDraining});
}

void QueueProtocol::release(QueueId queue) {
  ReceiveQueue& target = fabric_->queue(queue);
  tasks_.push_back(
      {.queue = &target,
       .stage = Stage::kReleasing,
       .trickle = Trickle(*hold_buffer_, target.held, fabric_->regular_limit(), io_->now())});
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
      outbox_->send_marker(task.next_reader, Message::kAdopt, queue.id);
      return true;
    case Stage::kDraining:
      if (queue.left_to_drain != 0) return false;
      for (std::size_t bucket = 0; bucket < queue.buckets.size(); ++bucket) {
        const QueueId target = fabric_->rehome_targets[bucket];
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
      return trickle(task);
    case Stage::kDone:
      break;
  }
  return false;
}

bool QueueProtocol::trickle(Task& task) {
  if (!task.trickle) return false;
  const std::size_t released = task.trickle->turn(
      executor_->quantum(), io_->now(),
      [&](std::size_t limit, std::size_t count) {
        return outbox_->has_room(CoreSet::first(fabric_->config.cores), limit, count);
      },
      [&](Batch packets) { receiver_->steer(*task.queue, packets, io_->now()); });
  if (!task.trickle->is_done()) return released != 0;
  std::ranges::replace(task.queue->buckets, BucketState::kArriving, BucketState::kWelcome);
  finish_step(task);
  return true;
}

void QueueProtocol::finish_step(Task& task) {
  task.stage = Stage::kDone;
  outbox_->report(Report::Kind::kRehomeStepDone, task.queue->id);
}

// For this core itself what matters is the wire: frames that are not IP leave from their reader.
void QueueProtocol::note_last_pushed(ReceiveQueue& queue) const {
  for (const CoreId core : core_ids(fabric_->config.cores)) {
    queue.last_pushed[core] =
        core == self_ ? executor_->transmitted() : outbox_->ring_to(core).pushed();
  }
}

bool QueueProtocol::is_flushed(const ReceiveQueue& queue) const {
  const auto cores = core_ids(fabric_->config.cores);
  return std::ranges::all_of(cores, [&](CoreId core) {
    const std::uint64_t last = queue.last_pushed[core];
    return core == self_ ? io_->is_on_wire(last) : outbox_->ring_to(core).done() >= last;
  });
}

}  // namespace flowshift
