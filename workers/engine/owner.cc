#include "workers/engine/owner.h"

#include <algorithm>
#include <array>

namespace flowshift {
namespace {

// How long a release waits for room in its executors' rings. An overloaded executor never has any,
// and the hand-off that would relieve it must still end.
constexpr Nanos kReleasePatience = 10 * kMillisecond;

}  // namespace

Owner::Owner(Fabric& fabric, CoreId self, Executor& executor, Outbox& outbox)
    : fabric_(&fabric),
      self_(self),
      executor_(&executor),
      outbox_(&outbox),
      stats_(&fabric.station(self).stats),
      lookup_(fabric, self, executor),
      parks_regular_(fabric.serves_priority_first()),
      hold_buffer_(fabric.config.hold_size),
      tenures_(fabric.config.shards) {
  releasing_.reserve(tenures_.size());
  for (std::size_t shard = 0; shard < tenures_.size(); ++shard) {
    if (fabric.shard(shard).route.owner == self) tenures_[shard].phase = Phase::kOwned;
  }
}

void Owner::admit(Batch packets, Nanos now) {
  if (shards_holding_ == 0) [[likely]] {
    dispatch(packets, now, Source::kArrival);
    return;
  }
  std::array<Packet*, kBatch> admitted;
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (tenures_[packet->shard].phase == Phase::kHoldingAll) {
      keep(*packet);
    } else {
      admitted[count++] = packet;
    }
  }
  dispatch({admitted.data(), count}, now, Source::kArrival);
}

void Owner::dispatch(Batch packets, Nanos now, Source source) {
  lookup_.resolve(packets, now);
  const bool may_hold = shards_holding_ != 0 && source == Source::kArrival;
  std::array<Packet*, kBatch> run_here;
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (packet->flow == nullptr) [[unlikely]]
      continue;
    if (may_hold && tenures_[packet->shard].phase == Phase::kHoldingRerouted &&
        fabric_->handoffs[packet->shard].reroutes(packet->flow->id, packet->priority)) {
      keep(*packet);
      continue;
    }
    const Route& route = fabric_->shard(packet->shard).route;
    const CoreId executor =
        route.stays_on_owner() ? self_ : route.executor(packet->flow->id, packet->priority);
    if (executor == self_ && (packet->priority || !parks_regular_)) {
      run_here[count++] = packet;
    } else {
      send_to_executor(*packet, executor);
    }
  }
  outbox_->flush();
  executor_->run({run_here.data(), count});
}

void Owner::send_to_executor(const Packet& packet, CoreId executor) {
  const std::size_t limit = packet.priority ? fabric_->priority_limit() : fabric_->regular_limit();
  if (!outbox_->push(executor, packet, Message::kExecute, limit)) {
    executor_->drop(packet, executor == self_ ? Verdict::kClassQueueFull : Verdict::kRingFull);
    return;
  }
  packet.flow->ticket = outbox_->last_ticket(executor);
  if (executor != self_) stats_->offloaded.add();
}

void Owner::keep(const Packet& packet) {
  if (!hold_buffer_.push(tenures_[packet.shard].held, packet)) {
    executor_->drop(packet, Verdict::kHoldFull);
  }
}

void Owner::hold(ShardId shard) {
  tenures_[shard].phase =
      fabric_->handoffs[shard].moves_shard() ? Phase::kHoldingAll : Phase::kHoldingRerouted;
  ++shards_holding_;
}

// The shard goes on holding, so that new packets queue behind the old ones until none is left.
void Owner::release(ShardId shard, Nanos now) {
  fabric_->shard(shard).route = fabric_->handoffs[shard].to;
  releasing_.push_back({.shard = shard,
                        .held_before = tenures_[shard].held.size(),
                        .patience_ends = now + kReleasePatience});
}

bool Owner::continue_releasing(Nanos now) {
  std::size_t released = 0;
  for (Release& release : releasing_) released += release_turn(release, now);
  const std::size_t finished = std::erase_if(releasing_, [&](const Release& release) {
    if (release.held_before != 0) return false;
    tenures_[release.shard].phase = Phase::kOwned;
    --shards_holding_;
    outbox_->report(Report::Kind::kHandoffDone, release.shard);
    return true;
  });
  return released + finished != 0;
}

// A turn lets go of as many packets as have arrived since the last, and a few more, so the hold
// shrinks at any load without stalling the core's other flows.
std::size_t Owner::release_turn(Release& release, Nanos now) {
  HoldBuffer::Queue& held = tenures_[release.shard].held;
  const std::size_t arrived = held.size() - release.held_before;
  const std::size_t due = arrived + std::min({release.held_before, executor_->quantum(), kBatch});
  std::size_t released = 0;
  while (released < due) {
    const std::size_t count = std::min({due - released, kBatch, fabric_->regular_limit() / 2});
    if (now < release.patience_ends && !executors_have_room(release.shard, count)) break;
    std::array<Packet, kBatch> packets;
    std::array<Packet*, kBatch> batch;
    for (std::size_t i = 0; i < count; ++i) batch[i] = &(packets[i] = hold_buffer_.pop(held));
    dispatch({batch.data(), count}, now, Source::kHold);
    released += count;
  }
  release.held_before = held.size();
  return released;
}

bool Owner::executors_have_room(ShardId shard, std::size_t count) const {
  bool room = true;
  fabric_->shard(shard).route.executors().for_each([&](CoreId core) {
    room = room && outbox_->ring_to(core).has_room(fabric_->regular_limit(), count);
  });
  return room;
}

}  // namespace flowshift
