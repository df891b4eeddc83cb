#include "workers/engine/receiver.h"

#include <algorithm>
#include <array>

namespace flowshift {
namespace {

// Reception that seems to take longer than this was interrupted, and is not counted as load.
constexpr Nanos kLongestPerPacket = 2 * kMicrosecond;

}  // namespace

Receiver::Receiver(Fabric& fabric, CoreId self, Owner& owner, Executor& executor, Outbox& outbox,
                   HoldBuffer& hold_buffer)
    : fabric_(&fabric),
      self_(self),
      io_(fabric.station(self).io),
      owner_(&owner),
      executor_(&executor),
      outbox_(&outbox),
      hold_buffer_(&hold_buffer) {
  reading_.reserve(fabric.queue_count());
}

std::size_t Receiver::receive() {
  std::size_t largest = 0;
  for (ReceiveQueue* queue : reading_) largest = std::max(largest, receive_from(*queue));
  return largest;
}

std::size_t Receiver::receive_from(ReceiveQueue& queue) {
  std::array<Packet, kBatch> storage;
  const Nanos start = io_->now();
  const std::span packets(storage.data(), io_->receive(queue.id, storage));
  // Only an empty burst shows that a queue is empty: drivers return short ones for other reasons.
  queue.left_to_drain -=
      packets.empty() ? queue.left_to_drain : std::min(queue.left_to_drain, packets.size());
  if (packets.empty()) return 0;
  queue.packets.add(packets.size());

  if (fabric_->config.prefetch) {
    for (const Packet& packet : packets) __builtin_prefetch(packet.data);
  }
  std::array<Packet*, kBatch> batch;
  std::size_t count = 0;
  if (queue.buckets.empty()) {
    for (Packet& packet : packets) batch[count++] = &packet;
  } else {
    for (Packet& packet : packets) {
      if (screen(queue, packet)) batch[count++] = &packet;
    }
  }
  steer(queue, {batch.data(), count}, start);
  return packets.size();
}

// False if the packet has to wait for those that its bucket's old queue still has.
bool Receiver::screen(ReceiveQueue& queue, const Packet& packet) {
  const BucketState state = queue.buckets[packet.bucket & (queue.buckets.size() - 1)];
  if (state == BucketState::kGone) queue.strays.add();
  if (state != BucketState::kArriving) return true;
  if (!hold_buffer_->push(queue.held, packet)) executor_->drop(packet, Verdict::kHoldFull);
  return false;
}

void Receiver::steer(ReceiveQueue& queue, Batch packets, Nanos start) {
  const Steering& steering = fabric_->chains.steering();
  const CoreId* const owners = queue.owners.data();
  Counter* const shard_packets = queue.shard_packets.data();
  const CoreId self = self_;
  std::array<Packet*, kBatch> owned;
  std::size_t owned_count = 0;
  for (Packet* packet : packets) {
    if (parse_plain(packet->frame(), packet->layout)) [[likely]] {
      packet->shard = steering.shard_of(tuple4_of(packet->data, packet->layout));
    } else if (!find_shard_of_any(queue, *packet)) {
      // Those before it go first, so that one core's output does not depend on its batches.
      const Nanos now = io_->now();
      if (owned_count != 0) owner_->admit({owned.data(), std::exchange(owned_count, 0)}, now);
      start += elapsed(now, io_->now());
      dismiss(*packet);
      continue;
    }
    const ShardId shard = packet->shard;
    shard_packets[shard].add();
    if (owners[shard] == self) {
      owned[owned_count++] = packet;
    } else {
      forward(*packet, owners[shard]);
    }
  }
  outbox_->flush();

  const Nanos now = io_->now();
  queue.busy_ns.add(std::min(elapsed(start, now), packets.size() * kLongestPerPacket));
  if (owned_count != 0) owner_->admit({owned.data(), owned_count}, now);
}

// False if the packet has none.
[[gnu::noinline]] bool Receiver::find_shard_of_any(ReceiveQueue& queue, Packet& packet) {
  Layout& layout = packet.layout;
  const std::uint32_t datagram = parse_any(packet.frame(), packet.wire_length, layout);
  if (layout.network == Network::kOther || layout.network == Network::kMalformed) return false;
  if (layout.fragment != Fragment::kWhole) queue.fragments.track(packet.data, layout, datagram);
  packet.shard = visit_tuple(packet.data, layout, [&](const auto& tuple) {
    return fabric_->chains.steering().shard_of(tuple);
  });
  return true;
}

[[gnu::noinline]] void Receiver::dismiss(Packet& packet) {
  if (packet.layout.network == Network::kOther) {
    executor_->pass(packet);
  } else {
    executor_->drop(packet, Verdict::kMalformed);
  }
}

// The class is not known until the lookup, so the packet may use the priority room.
[[gnu::noinline]] void Receiver::forward(const Packet& packet, CoreId owner) {
  if (!outbox_->push(owner, packet, Message::kAdmit, fabric_->priority_limit())) {
    executor_->drop(packet, Verdict::kRingFull);
  }
}

Nanos Receiver::next_arrival() const {
  Nanos next = kNever;
  for (const ReceiveQueue* queue : reading_) next = std::min(next, io_->next_arrival(queue->id));
  return next;
}

void Receiver::switch_owner(ShardId shard, CoreId owner) {
  for (ReceiveQueue* queue : reading_) queue->owners[shard] = owner;
}

}  // namespace flowshift
