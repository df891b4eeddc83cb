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

  const bool prefetch = fabric_->config.prefetch;
  const bool has_reta = !queue.buckets.empty();
  std::array<Packet*, kBatch> batch;
  std::size_t count = 0;
  for (Packet& packet : packets) {
    if (prefetch) __builtin_prefetch(packet.data);
    if (!has_reta || screen(queue, packet)) batch[count++] = &packet;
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
  std::array<Packet*, kBatch> owned;
  std::array<Packet*, kBatch> not_ip;
  std::size_t owned_count = 0;
  std::size_t not_ip_count = 0;
  for (Packet* packet : packets) {
    Layout& layout = packet->layout;
    const std::uint32_t datagram = parse(packet->frame(), packet->wire_length, layout);
    if (layout.network == Network::kOther) [[unlikely]] {
      not_ip[not_ip_count++] = packet;
      continue;
    }
    if (layout.network == Network::kMalformed) [[unlikely]] {
      executor_->drop(*packet, Verdict::kMalformed);
      continue;
    }
    if (layout.fragment != Fragment::kWhole) [[unlikely]] {
      queue.fragments.track(packet->data, layout, datagram);
    }
    const ShardId shard = packet->shard = visit_tuple(
        packet->data, layout, [&](const auto& tuple) { return steering.shard_of(tuple); });
    queue.shard_packets[shard].add();
    // The class is not known until the lookup, so a forwarded packet may use the priority room.
    if (const CoreId owner = queue.owners[shard]; owner == self_) {
      owned[owned_count++] = packet;
    } else if (!outbox_->push(owner, *packet, Message::kAdmit, fabric_->priority_limit())) {
      executor_->drop(*packet, Verdict::kRingFull);
    }
  }
  outbox_->flush();
  if (not_ip_count != 0) executor_->pass({not_ip.data(), not_ip_count});

  const Nanos now = io_->now();
  queue.busy_ns.add(std::min(elapsed(start, now), packets.size() * kLongestPerPacket));
  if (owned_count != 0) owner_->admit({owned.data(), owned_count}, now);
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
