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
    // Early fragments may be what fills the window, and their first fragments cannot be read while
    // it is full. So let one go.
    if (queue.early.empty()) return 0;
    stop_waiting(queue, queue.early.take_oldest());
    return 1;
  }
  const Batch packets = read(queue.id);
  queue.rehome_drain.count(*io_, queue.id, packets.size());
  queue.barrier_drain.count(*io_, queue.id, packets.size());
  if (packets.empty()) {
    queue.full_bursts = 0;
    if (!queue.early.empty()) release_overdue(queue, start);
    return 0;
  }
  queue.last_read = start;
  queue.packets.add(packets.size());
  throttle_.spend(packets.size());
  queue.full_bursts =
      is_full_burst(packets.size(), shared_state_->config.batch) ? queue.full_bursts + 1 : 0;
  if (is_about_to_overflow(queue)) [[unlikely]]
    owner_->load_shedder().begin_overloaded_burst();

  if (queue.buckets.empty()) {
    steer(queue, packets, start);
  } else {
    std::array<Packet*, kBatch> accepted;
    std::size_t count = 0;
    for (Packet* packet : packets) {
      if (screen(queue, *packet)) accepted[count++] = packet;
    }
    steer(queue, {accepted.data(), count}, start);
  }
  owner_->load_shedder().end_burst();
  return packets.size();
}

// A port's backlog can be slow to count, so it is asked only once the core has fallen behind.
bool Receiver::is_about_to_overflow(const ReceiveQueue& queue) const {
  constexpr std::size_t kFewestFullBursts = 4;
  return queue.full_bursts >= kFewestFullBursts && owner_->load_shedder().is_enabled() &&
         io_->is_nearly_full(queue.id);
}

Batch Receiver::read(QueueId queue) {
  const std::size_t most = shared_state_->config.batch;
  return {burst_.data(),
          io_->receive_burst(queue, {descriptors_.data(), most}, {burst_.data(), most})};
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
  // The fast path parses all that is left of a batch, which is a waste if that is cut again and
  // again.
  constexpr std::size_t kMostCuts = 4;
  for (std::size_t cuts = 0;; ++cuts) {
    FastPath* const fast_path = cuts < kMostCuts ? owner_->fast_path() : nullptr;
    const std::size_t most =
        queue.early.empty() ? packets.size() : count_until_overdue(queue, packets, start);
    const std::size_t count = steer_whole_packets(queue, packets.first(most), fast_path, start);
    if (count == packets.size()) return;

    start = io_->now();
    if (count != most) set_aside(queue, *packets[count], start);
    packets = packets.subspan(count != most ? count + 1 : count);
  }
}

// Stops at a fragment or a frame that is not IP, and returns how many came before it.
std::size_t Receiver::steer_whole_packets(ReceiveQueue& queue, Batch packets, FastPath* fast_path,
                                          Nanos start) {
  const Nanos longest = packets.size() * kLongestPerPacket;
  const std::size_t count =
      fast_path != nullptr ? fast_path->parse(packets, false) : sharder_.assign(queue.id, packets);
  Nanos now = io_->now();
  Nanos busy = elapsed(start, now);
  Batch rest = packets.first(count);
  if (fast_path != nullptr) rest = fast_path->forward(now, queue.shard_packets.data());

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

// The class is not known until the lookup, so the packet may use the priority room.
[[gnu::noinline]] void Receiver::forward(const Packet& packet, CoreId owner) {
  if (!ring_writer_->push(owner, RingKind::kPriority, packet, Message::kAdmit,
                          shared_state_->priority_limit())) {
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
