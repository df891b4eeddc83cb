#include "workers/engine/receiver.h"

#include <algorithm>
#include <array>

namespace flowshift {
namespace {

// Reception that seems to take longer than this was interrupted, and is not counted as load.
constexpr Nanos kLongestPerPacket = 2 * kMicrosecond;

}  // namespace

Receiver::Receiver(SharedState& shared_state, CoreId self, Owner& owner, Executor& executor,
                   RingWriter& ring_writer, HoldBuffer& hold_buffer)
    : shared_state_(&shared_state),
      self_(self),
      io_(shared_state.core_context(self).io),
      rx_state_(&shared_state.core_context(self).rx_state),
      owner_(&owner),
      executor_(&executor),
      ring_writer_(&ring_writer),
      hold_buffer_(&hold_buffer),
      sharder_(shared_state),
      throttle_(shared_state),
      waits_for_logs_(shared_state.config.lossless && !shared_state.chains.logs().empty()) {
  reading_.reserve(shared_state.queue_count());
  for (std::size_t i = 0; i < kBatch; ++i) burst_[i] = &descriptors_[i];
}

std::size_t Receiver::receive() {
  if (rx_state_->load(std::memory_order_relaxed) >= RxState::kClosing) [[unlikely]] {
    close_rx();
    return 0;
  }
  if (waits_for_logs_ && is_a_log_behind()) [[unlikely]]
    return 0;
  std::size_t largest = 0;
  for (ReceiveQueue* queue : reading_) largest = std::max(largest, receive_from(*queue));
  return largest;
}

void Receiver::close_rx() {
  for (ReceiveQueue* queue : reading_) {
    while (!queue->early.empty()) stop_waiting(*queue, queue->early.take_oldest());
  }
  RxState asked = RxState::kClosing;
  rx_state_->compare_exchange_strong(asked, RxState::kClosed, std::memory_order_release);
}

bool Receiver::is_a_log_behind() const {
  return std::ranges::any_of(core_ids(shared_state_->config.cores), [&](CoreId core) {
    return shared_state_->core_context(core).is_log_behind();
  });
}

std::size_t Receiver::receive_from(ReceiveQueue& queue) {
  const Nanos start = io_->now();
  if (shared_state_->config.backpressure && !throttle_.is_open()) {
    // These may be what fills the window, and what they wait for is not being read.
    if (queue.early.empty()) return 0;
    stop_waiting(queue, queue.early.take_oldest());
    return 1;
  }
  const Batch packets = read(queue.id);
  // Only an empty burst shows that a queue is empty: drivers return short ones for other reasons.
  queue.left_to_drain -=
      packets.empty() ? queue.left_to_drain : std::min(queue.left_to_drain, packets.size());
  if (packets.empty()) {
    if (!queue.early.empty()) release_overdue(queue, start);
    return 0;
  }
  queue.last_read = start;
  queue.packets.add(packets.size());
  throttle_.spend(packets.size());

  if (queue.buckets.empty()) {
    steer(queue, packets, start);
  } else {
    std::array<Packet*, kBatch> welcome;
    std::size_t count = 0;
    for (Packet* packet : packets) {
      if (screen(queue, *packet)) welcome[count++] = packet;
    }
    steer(queue, {welcome.data(), count}, start);
  }
  return packets.size();
}

Batch Receiver::read(QueueId queue) {
  const std::size_t most = shared_state_->config.batch;
  return {burst_.data(), shared_state_->config.overlay
                             ? io_->receive_in_place(queue, {burst_.data(), most})
                             : io_->receive(queue, {descriptors_.data(), most})};
}

// False if the packet has to wait for those that its bucket's old queue still has.
bool Receiver::screen(ReceiveQueue& queue, const Packet& packet) {
  const BucketState state = queue.buckets[packet.bucket & (queue.buckets.size() - 1)];
  if (state == BucketState::kGone) queue.strays.add();
  if (state != BucketState::kArriving) return true;
  if (!hold_buffer_->push(queue.held, packet))
    executor_->transmitter().drop_unclassified(packet, Verdict::kHoldFull);
  return false;
}

// Packets that have no shard yet cut the batch, so that one core's output does not depend on its
// batches.
void Receiver::steer(ReceiveQueue& queue, Batch packets, Nanos start) {
  while (true) {
    const std::size_t most =
        queue.early.empty() ? packets.size() : count_until_overdue(queue, packets, start);
    const std::size_t count = steer_whole_packets(queue, packets.first(most), start);
    if (count == packets.size()) return;

    start = io_->now();
    if (count != most) set_aside(queue, *packets[count], start);
    packets = packets.subspan(count != most ? count + 1 : count);
  }
}

// Stops at a fragment or a frame that is not IP, and returns how many came before it.
std::size_t Receiver::steer_whole_packets(ReceiveQueue& queue, Batch packets, Nanos start) {
  const Nanos longest = packets.size() * kLongestPerPacket;
  FastPath* const fast_path = owner_->fast_path();
  const std::size_t count =
      fast_path != nullptr ? fast_path->parse(packets, false) : sharder_.assign(queue.id, packets);
  Nanos now = io_->now();
  Nanos busy = elapsed(start, now);
  Batch rest = packets.first(count);
  if (fast_path != nullptr) {
    rest = fast_path->forward(now);
    fast_path->count_by_shard(queue.shard_packets.data());
  }

  std::array<Packet*, kBatch> room;
  if (count_for_others(queue, rest) != 0) {
    start = io_->now();
    rest = forward_others(queue, rest, room);
    now = io_->now();
    busy += elapsed(start, now);
  }
  queue.busy_ns.add(std::min(busy, longest));
  if (!rest.empty()) owner_->admit(rest, now);
  if (fast_path != nullptr) fast_path->finish();
  return count;
}

// Counts the packets by shard, and returns how many are for other cores.
std::size_t Receiver::count_for_others(ReceiveQueue& queue, Batch packets) const {
  const CoreId* const owners = queue.owners.data();
  Counter* const shard_packets = queue.shard_packets.data();
  std::size_t count = 0;
  for (const Packet* packet : packets) {
    shard_packets[packet->shard].add();
    count += static_cast<std::size_t>(owners[packet->shard] != self_);
  }
  return count;
}

// Returns the packets that are for this core.
Batch Receiver::forward_others(ReceiveQueue& queue, Batch packets,
                               std::span<Packet*, kBatch> room) {
  std::size_t count = 0;
  for (Packet* packet : packets) {
    if (const CoreId owner = queue.owners[packet->shard]; owner == self_) {
      room[count++] = packet;
    } else {
      forward(*packet, owner);
    }
  }
  ring_writer_->flush();
  return room.first(count);
}

[[gnu::noinline]] void Receiver::set_aside(ReceiveQueue& queue, Packet& packet, Nanos now) {
  if (packet.layout.is_ip()) {
    steer_fragment(queue, packet, now);
  } else if (packet.layout.network == Network::kMalformed) {
    executor_->transmitter().drop_unclassified(packet, Verdict::kMalformed);
  } else if (shared_state_->chains.steering().lines().has_gateway(packet.port)) {
    executor_->transmitter().drop_unclassified(packet, Verdict::kNoChain);
  } else {
    executor_->transmitter().pass(packet);
  }
}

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

// The class is not known until the lookup, so the packet may use the priority room.
[[gnu::noinline]] void Receiver::forward(const Packet& packet, CoreId owner) {
  if (!ring_writer_->push(owner, packet, Message::kAdmit, shared_state_->priority_limit())) {
    executor_->transmitter().drop_unclassified(packet, Verdict::kRingFull);
  }
}

Nanos Receiver::next_arrival() const {
  const bool is_throttled =
      shared_state_->config.backpressure && !reading_.empty() && !throttle_.has_credit();
  Nanos next = is_throttled ? io_->now() + kRetry : kNever;
  for (const ReceiveQueue* queue : reading_) {
    next = std::min(next, io_->next_arrival(queue->id));
    if (!queue->early.empty()) next = std::min(next, io_->now() + kMillisecond);
  }
  return next;
}

void Receiver::switch_owner(ShardId shard, CoreId owner) {
  for (ReceiveQueue* queue : reading_) queue->owners[shard] = owner;
  owner_->close_fast_path(shard);
}

}  // namespace flowshift
