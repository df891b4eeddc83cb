#include "workers/engine/receiver.h"

#include <algorithm>
#include <array>

namespace flowshift {
namespace {

// Reception that seems to take longer than this was interrupted, and is not counted as load.
constexpr Nanos kLongestPerPacket = 2 * kMicrosecond;

}  // namespace

Receiver::Receiver(Fabric& fabric, CoreId self, Owner& owner, Executor& executor, Outbox& outbox)
    : fabric_(&fabric),
      self_(self),
      io_(fabric.station(self).io),
      owner_(&owner),
      executor_(&executor),
      outbox_(&outbox) {
  reading_.reserve(fabric.queue_count());
  passing_.reserve(fabric.queue_count());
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
  if (packets.empty()) return 0;
  queue.packets.add(packets.size());
  if (fabric_->config.prefetch) {
    for (const Packet& packet : packets) __builtin_prefetch(packet.data);
  }

  const Steering& steering = fabric_->chains.steering();
  std::array<Packet*, kBatch> owned;
  std::array<Packet*, kBatch> not_ip;
  std::size_t owned_count = 0;
  std::size_t not_ip_count = 0;
  for (Packet& packet : packets) {
    Layout& layout = packet.layout;
    const std::uint32_t datagram = parse(packet.frame(), packet.wire_length, layout);
    if (layout.network == Network::kOther) [[unlikely]] {
      not_ip[not_ip_count++] = &packet;
      continue;
    }
    if (layout.network == Network::kMalformed) [[unlikely]] {
      executor_->drop(packet, Verdict::kMalformed);
      continue;
    }
    if (layout.fragment != Fragment::kWhole) [[unlikely]] {
      queue.fragments.track(packet.data, layout, datagram);
    }
    packet.shard = visit_tuple(packet.data, layout,
                               [&](const auto& tuple) { return steering.shard_of(tuple); });
    queue.shard_packets[packet.shard].add();
    // The class is not known until the lookup, so a forwarded packet may use the priority room.
    if (const CoreId owner = queue.owners[packet.shard]; owner == self_) {
      owned[owned_count++] = &packet;
    } else if (!outbox_->push(owner, packet, Message::kAdmit, fabric_->priority_limit())) {
      executor_->drop(packet, Verdict::kRingFull);
    }
  }
  outbox_->flush();
  if (not_ip_count != 0) executor_->pass({not_ip.data(), not_ip_count});

  const Nanos now = io_->now();
  queue.busy_ns.add(std::min(elapsed(start, now), packets.size() * kLongestPerPacket));
  if (owned_count != 0) owner_->admit({owned.data(), owned_count}, now);
  return packets.size();
}

Nanos Receiver::next_arrival() const {
  Nanos next = kNever;
  for (const ReceiveQueue* queue : reading_) next = std::min(next, io_->next_arrival(queue->id));
  return next;
}

void Receiver::switch_owner(ShardId shard, CoreId owner) {
  for (ReceiveQueue* queue : reading_) queue->owners[shard] = owner;
}

void Receiver::begin_passing(QueueId queue, CoreId to) {
  ReceiveQueue& leaving = fabric_->queue(queue);
  std::erase(reading_, &leaving);
  passing_.push_back(&leaving);
  leaving.next_reader = to;
  for (CoreId core = 0; core < fabric_->config.cores; ++core) {
    leaving.last_pushed[core] =
        core == self_ ? executor_->transmitted() : outbox_->ring_to(core).pushed();
  }
}

// For this core itself what matters is the wire: frames that are not IP leave from their reader.
bool Receiver::has_drained(const ReceiveQueue& queue) const {
  for (CoreId core = 0; core < fabric_->config.cores; ++core) {
    const std::uint64_t last = queue.last_pushed[core];
    if (core == self_ ? !io_->is_on_wire(last) : outbox_->ring_to(core).done() < last) return false;
  }
  return true;
}

bool Receiver::continue_passing() {
  return 0 != std::erase_if(passing_, [&](const ReceiveQueue* queue) {
           if (!has_drained(*queue)) return false;
           outbox_->send_marker(queue->next_reader, Message::kAdopt, queue->id);
           return true;
         });
}

}  // namespace flowshift
