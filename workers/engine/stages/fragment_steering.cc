// The part of Receiver that gives a fragment the ports, and so the shard, of its datagram's first.

#include "workers/engine/receiver.h"

namespace flowshift {

void Receiver::steer_fragment(ReceiveQueue& queue, Packet& packet, Nanos now) {
  const FragmentPlace place = place_of_fragment(packet.frame(), packet.layout);
  const std::uint64_t datagram = datagram_hash(shared_state_->hasher, packet.data, packet.layout,
                                               shared_state_->chains.spaces().of(packet), place.id);
  Millis arrival = 0;
  io_->flow_times(std::array{&packet}, now, &arrival);
  // One that comes long after the others first waits to see whether a new datagram has its id.
  const bool can_wait = shared_state_->chains.follows_connections();
  const Nanos gap = can_wait ? FragmentTracker::kUsualGap : FragmentTracker::kLongestGap;
  if (!shared_state_->fragments.track(datagram, place, packet.layout, arrival, gap) && can_wait) {
    if (queue.early.is_full()) stop_waiting(queue, queue.early.take_oldest());
    queue.early.keep({.packet = packet, .datagram = datagram, .place = place, .arrival = arrival});
    return;
  }
  // Those that waited count as having come with this one. If one of them completes the datagram,
  // its copies have still got these ports.
  const std::uint64_t sequence = packet.sequence;
  const Layout layout = packet.layout;
  steer_alone(queue, packet);
  queue.early.take_all_of(datagram, [&](EarlyFragments::Waiting early) {
    early.packet.sequence = sequence;
    early.packet.layout.ports = layout.ports;
    early.packet.layout.protocol = layout.protocol;
    early.packet.layout.inherits_ports = layout.has_ports || layout.inherits_ports;
    stop_waiting(queue, early);
  });
}

// For an empty queue. A replay's flow time stands still while its input does, and the input may be
// waiting for these very buffers.
void Receiver::release_overdue(ReceiveQueue& queue, Nanos now) {
  if (shared_state_->full_sweep.is_running()) {
    queue.last_read = now;
    return;
  }
  const bool has_stalled = elapsed(queue.last_read, now) >= EarlyFragments::kLongestWait;
  const Millis flow_time = to_millis(io_->flow_time());
  while (!queue.early.empty() && (has_stalled || queue.early.is_overdue(flow_time))) {
    stop_waiting(queue, queue.early.take_oldest());
  }
}

// Lets go of those whose wait ends before the first packet, and returns how many packets come
// before the next one's does. So a replay's output does not depend on its batches.
[[gnu::noinline]] std::size_t Receiver::count_until_overdue(ReceiveQueue& queue, Batch packets,
                                                            Nanos now) {
  std::array<Millis, kBatch> times;
  io_->flow_times(packets, now, times.data());
  for (std::size_t i = 0; i < packets.size(); ++i) {
    if (i != 0 && queue.early.is_overdue(times[i])) return i;
    while (queue.early.is_overdue(times[i])) stop_waiting(queue, queue.early.take_oldest());
  }
  return packets.size();
}

// The first fragment may have come by now, on this queue or another.
void Receiver::stop_waiting(ReceiveQueue& queue, EarlyFragments::Waiting early) {
  shared_state_->fragments.track(early.datagram, early.place, early.packet.layout, early.arrival,
                                 FragmentTracker::kLongestGap);
  steer_alone(queue, early.packet);
}

void Receiver::steer_alone(ReceiveQueue& queue, Packet& packet) {
  sharder_.assign_parsed(packet);
  queue.shard_packets[packet.shard].add();
  if (const CoreId owner = queue.owners[packet.shard]; owner != self_) {
    forward(packet, owner);
    ring_writer_->flush();
  } else {
    owner_->admit(std::array{&packet}, io_->now());
  }
}

}  // namespace flowshift
