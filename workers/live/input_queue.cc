#include "workers/live/input_queue.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

constexpr Nanos kShortestNap = 20 * kMicrosecond;
constexpr Nanos kLongestNap = kMillisecond;
constexpr Nanos kBacklogPeriod = kMillisecond;

}  // namespace

InputQueue::InputQueue(QueueId id, std::span<Port* const> ports) : id_(id) {
  for (std::size_t index = 0; index < ports.size(); ++index) {
    Port* port = ports[index];
    port->set_number(static_cast<PortId>(index));
    if (id < port->queue_count()) ports_.push_back(port);
    // While the deepest port is emptied, each of the others gets as many turns.
    depth_ = std::max(depth_, (port->queue_depth() + kBatch) * ports.size());
  }
}

std::size_t InputQueue::receive(CoreId core, std::span<Packet> packets, Forwarding& forwarding,
                                TxPorts& tx_ports, Nanos now) {
  if (ended_.load(std::memory_order_relaxed)) return 0;
  const bool stopped = stopped_.load(std::memory_order_relaxed);
  std::size_t read = 0;
  std::size_t count = 0;
  const std::uint64_t local_before = tx_ports.local_packets();
  // Packets that are not admitted must not make the queue seem empty or short, or keep the core
  // for ever.
  for (bool may_have_more = true; may_have_more && count < packets.size() && read < depth_;) {
    const std::span room = packets.subspan(count);
    const std::size_t burst = read_ports(core, room, now);
    read += burst;
    count += forwarding.admit(room.first(burst), tx_ports, now);
    may_have_more = burst == room.size() || (burst != 0 && count == 0);
  }
  if (read != 0) {
    delivered_.add(count);
    screened_.add(read - count - (tx_ports.local_packets() - local_before));
    last_arrival_ = now;
  }
  if (is_full_burst(count, packets.size()) || read >= depth_) {
    measure_backlog(now);
  } else {
    backlog_.set(0);
  }
  if (stopped) [[unlikely]] {
    const std::uint64_t at_stop = frames_at_stop_.value_or(frames_read());
    frames_at_stop_ = at_stop;
    if (count == 0 || frames_read() - at_stop >= depth_)
      ended_.store(true, std::memory_order_release);
  }
  return count;
}

std::size_t InputQueue::read_ports(CoreId core, std::span<Packet> packets, Nanos now) {
  const auto after = [&](std::size_t port) { return port + 1 == ports_.size() ? 0 : port + 1; };
  std::size_t count = 0;
  std::size_t port = first_port_ = after(first_port_);
  do {
    const std::size_t burst = ports_[port]->receive(core, id_, packets.subspan(count), now);
    read_by_port_[ports_[port]->number()].add(burst);
    count += burst;
    port = after(port);
  } while (port != first_port_ && count < packets.size());
  return count;
}

std::uint64_t InputQueue::extra_segments() {
  for (Port* port : ports_) extra_segments_ += port->take_extra_segments(id_);
  return extra_segments_;
}

std::uint64_t InputQueue::frames_read() {
  std::uint64_t packets = 0;
  for (const Counter& each : read_by_port_) packets += each.get();
  return packets - extra_segments();
}

void InputQueue::measure_backlog(Nanos now) {
  if (elapsed(last_measured_, now) < kBacklogPeriod) return;
  last_measured_ = now;
  std::size_t backlog = 0;
  for (Port* port : ports_) backlog += port->backlog(id_);
  backlog_.set(backlog);
}

bool InputQueue::is_nearly_full() const {
  return std::ranges::any_of(ports_, [&](Port* port) {
    if (port->steers_priority() && is_steering_current_) return false;
    // One of its two rings may be empty.
    const std::size_t room = port->queue_depth() / (port->steers_priority() ? 2 : 1);
    return flowshift::is_nearly_full(port->backlog(id_) + kBatch, room);
  });
}

// No port wakes its reader. Naps grow with the silence, so they add at most an eighth to it.
Nanos InputQueue::next_arrival(Nanos now) const {
  if (ended_.load(std::memory_order_relaxed)) return kNever;
  return now + std::clamp(elapsed(last_arrival_, now) / 8, kShortestNap, kLongestNap);
}

void InputQueue::distrust_steering() {
  if (std::exchange(is_steering_current_, false)) regular_before_change_ = losses_.missed_regular;
}

void InputQueue::count_losses() {
  losses_ = {};
  for (Port* port : ports_) {
    const Losses losses = port->losses(id_);
    losses_ += losses;
    lost_by_port_[port->number()] = losses.missed + losses.too_long;
  }
}

void InputQueue::describe(PortId port, PortStatus& status) const {
  status.packets_in += read_by_port_[port].get() + lost_by_port_[port];
  status.rx_dropped += lost_by_port_[port];
}

QueueStatus InputQueue::status() const {
  return {.delivered = delivered_.get(),
          .missed = losses_.missed,
          .backlog = backlog_.get(),
          .too_long = losses_.too_long,
          .screened = screened_.get(),
          .missed_regular = is_steering_current_ ? losses_.missed_regular : regular_before_change_};
}

}  // namespace flowshift
