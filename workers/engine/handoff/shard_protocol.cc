#include "workers/engine/handoff/shard_protocol.h"

namespace flowshift {

ShardProtocol::ShardProtocol(SharedState& shared_state, CoreId self, Receiver& receiver,
                             Owner& owner, Executor& executor, RingWriter& ring_writer)
    : shared_state_(&shared_state),
      self_(self),
      io_(shared_state.core_context(self).io),
      receiver_(&receiver),
      owner_(&owner),
      executor_(&executor),
      ring_writer_(&ring_writer),
      marks_received_(shared_state.config.shards),
      acks_due_(shared_state.config.shards),
      grants_early_(shared_state.runs_priority_apart() &&
                    !Keepers::are_needed(shared_state.chains)) {
  const std::size_t rings =
      shared_state.config.scheduling.unordered ? shared_state.config.planned_cores() : 0;
  owed_acks_.reserve(shared_state.config.shards * (2 + rings));
}

void ShardProtocol::handle(Message marker, ShardId shard, CoreId from, RingKind kind) {
  switch (marker) {
    case Message::kSwitch:
      switch_and_mark(shard);
      break;
    case Message::kMark:
      count_mark(shard);
      break;
    case Message::kFence:
      owed_acks_.push_back({.shard = shard,
                            .to = from,
                            .kind = kind,
                            .transmitted = executor_->transmitter().transmitted()});
      break;
    case Message::kAck:
      count_ack(shard, RingKind::kPriority);
      break;
    case Message::kRegularAck:
      count_ack(shard, RingKind::kRegular);
      break;
    case Message::kGrant:
      owner_->take_over(shard, io_->now());
      break;
    case Message::kRelease:
      owner_->release_regular(shard);
      break;
    default:
      break;
  }
}

// Step 1, at the new owner. The old one carries on as before.
void ShardProtocol::begin(ShardId shard) {
  const Handoff& handoff = shared_state_->handoffs[shard];
  owner_->hold(shard, io_->now());
  if (!handoff.moves_shard()) {
    fence(shard);
    return;
  }
  handoff.readers.for_each([&](CoreId reader) {
    if (reader == self_) {
      switch_and_mark(shard);
    } else {
      ring_writer_->send_marker(reader, Message::kSwitch, shard);
    }
  });
}

// Step 2, at every reader. The mark follows the last packet that it forwarded to the old owner.
void ShardProtocol::switch_and_mark(ShardId shard) {
  const Handoff& handoff = shared_state_->handoffs[shard];
  receiver_->switch_owner(shard, handoff.to.owner);
  if (handoff.from.owner == self_) {
    count_mark(shard);
  } else {
    ring_writer_->send_marker(handoff.from.owner, Message::kMark, shard);
  }
}

void ShardProtocol::count_mark(ShardId shard) {
  if (++marks_received_[shard] < shared_state_->handoffs[shard].readers.size()) return;
  marks_received_[shard] = 0;
  fence(shard);
}

// Step 3, at the old owner, which will dispatch no more affected packets. It fences itself too,
// behind its own class queue.
void ShardProtocol::fence(ShardId shard) {
  owner_->stop_sending(shard);
  const CoreSet planned = shared_state_->handoffs[shard].from.executors();
  const CoreSet executors = shared_state_->tasks.with_tasks(planned, shard);
  const CoreSet urgent = shared_state_->runs_priority_apart() ? executors : CoreSet();
  acks_due_[shard] = {.priority = static_cast<std::uint8_t>(urgent.size()),
                      .regular = static_cast<std::uint8_t>(executors.size())};
  urgent.for_each([&](CoreId core) { ring_writer_->send_marker(core, Message::kFence, shard); });
  executors.for_each([&](CoreId core) {
    // Many threads claim from an unordered ring, so none could answer for it.
    if (shared_state_->config.scheduling.unordered && !planned.contains(core)) {
      owed_acks_.push_back({.shard = shard,
                            .to = self_,
                            .kind = RingKind::kRegular,
                            .after = ring_writer_->last_position(core, RingKind::kRegular)});
    } else {
      ring_writer_->send_marker(core, Message::kFence, shard, RingKind::kRegular);
    }
  });
}

// Step 4, at the old owner. The table and the priority flows do not wait for the regular backlog.
void ShardProtocol::count_ack(ShardId shard, RingKind kind) {
  AcksDue& due = acks_due_[shard];
  --(kind == RingKind::kPriority ? due.priority : due.regular);
  if (due.priority != 0) return;
  if (grants_early_ ? kind == RingKind::kPriority : due.regular == 0) {
    if (shared_state_->handoffs[shard].moves_shard()) owner_->give_up(shard);
    tell_new_owner(Message::kGrant, shard);
  }
  if (due.regular == 0) tell_new_owner(Message::kRelease, shard);
}

void ShardProtocol::tell_new_owner(Message marker, ShardId shard) {
  const CoreId owner = shared_state_->handoffs[shard].to.owner;
  if (owner != self_) {
    ring_writer_->send_marker(owner, marker, shard);
  } else if (marker == Message::kGrant) {
    owner_->take_over(shard, io_->now());
  } else {
    owner_->release_regular(shard);
  }
}

bool ShardProtocol::advance() {
  const std::size_t acked = std::erase_if(owed_acks_, [&](const OwedAck& ack) {
    if (!io_->is_on_wire(ack.transmitted)) return false;
    if (!shared_state_->is_done(ack.after)) return false;
    if (ack.to == self_) {
      count_ack(ack.shard, ack.kind);
    } else {
      const bool is_regular = ack.kind == RingKind::kRegular;
      ring_writer_->send_marker(ack.to, is_regular ? Message::kRegularAck : Message::kAck,
                                ack.shard);
    }
    return true;
  });
  return owner_->continue_releasing(io_->now()) || acked != 0;
}

}  // namespace flowshift
