#include "workers/engine/protocol.h"

namespace flowshift {

Protocol::Protocol(Fabric& fabric, CoreId self, Receiver& receiver, Owner& owner,
                   Executor& executor, Outbox& outbox)
    : fabric_(&fabric),
      self_(self),
      io_(fabric.station(self).io),
      receiver_(&receiver),
      owner_(&owner),
      executor_(&executor),
      outbox_(&outbox),
      marks_received_(fabric.config.shards),
      acks_due_(fabric.config.shards) {
  owed_acks_.reserve(fabric.config.shards);
}

void Protocol::handle(const Command& command) {
  switch (command.kind) {
    case Command::Kind::kBegin:
      begin(command.subject);
      break;
    case Command::Kind::kPassQueue:
      receiver_->begin_passing(command.subject, command.core);
      break;
  }
}

void Protocol::handle(Message marker, std::uint16_t subject, CoreId from) {
  switch (marker) {
    case Message::kSwitch:
      switch_and_mark(subject);
      break;
    case Message::kMark:
      count_mark(subject);
      break;
    case Message::kFence:
      owed_acks_.push_back({.shard = subject, .to = from, .transmitted = executor_->transmitted()});
      break;
    case Message::kAck:
      count_ack(subject);
      break;
    case Message::kGrant:
      owner_->release(subject, io_->now());
      break;
    case Message::kAdopt:
      receiver_->adopt(subject);
      outbox_->report(Report::Kind::kQueueAdopted, subject);
      break;
    case Message::kAdmit:
    case Message::kExecute:
      break;
  }
}

// Step 1, at the new owner. The old one carries on as before.
void Protocol::begin(ShardId shard) {
  const Handoff& handoff = fabric_->handoffs[shard];
  owner_->hold(shard);
  if (!handoff.moves_shard()) {
    fence(shard);
    return;
  }
  handoff.readers.for_each([&](CoreId reader) {
    if (reader == self_) {
      switch_and_mark(shard);
    } else {
      outbox_->send_marker(reader, Message::kSwitch, shard);
    }
  });
}

// Step 2, at every reader. The mark follows the last packet that it forwarded to the old owner.
void Protocol::switch_and_mark(ShardId shard) {
  const Handoff& handoff = fabric_->handoffs[shard];
  receiver_->switch_owner(shard, handoff.to.owner);
  if (handoff.from.owner == self_) {
    count_mark(shard);
  } else {
    outbox_->send_marker(handoff.from.owner, Message::kMark, shard);
  }
}

void Protocol::count_mark(ShardId shard) {
  if (++marks_received_[shard] < fabric_->handoffs[shard].readers.size()) return;
  marks_received_[shard] = 0;
  fence(shard);
}

// Step 3, at the old owner, which will dispatch no more affected packets. It fences itself too,
// behind its own queue of regular packets.
void Protocol::fence(ShardId shard) {
  const CoreSet executors = fabric_->handoffs[shard].from.executors();
  acks_due_[shard] = static_cast<std::uint8_t>(executors.size());
  executors.for_each([&](CoreId core) { outbox_->send_marker(core, Message::kFence, shard); });
}

// Step 4, at the old owner. Step 5 is Owner::release().
void Protocol::count_ack(ShardId shard) {
  if (--acks_due_[shard] != 0) return;
  const Handoff& handoff = fabric_->handoffs[shard];
  if (handoff.moves_shard()) {
    owner_->give_up(shard);
    outbox_->send_marker(handoff.to.owner, Message::kGrant, shard);
  } else {
    owner_->release(shard, io_->now());
  }
}

bool Protocol::advance_waiting() {
  const std::size_t acked = std::erase_if(owed_acks_, [&](const OwedAck& ack) {
    if (!io_->is_on_wire(ack.transmitted)) return false;
    if (ack.to == self_) {
      count_ack(ack.shard);
    } else {
      outbox_->send_marker(ack.to, Message::kAck, ack.shard);
    }
    return true;
  });
  const bool released = owner_->continue_releasing(io_->now());
  const bool passed = receiver_->continue_passing();
  return acked != 0 || released || passed;
}

}  // namespace flowshift
