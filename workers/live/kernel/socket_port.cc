#include "workers/live/kernel/socket_port.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "smartnic/xdp_nic.h"

namespace flowshift {
namespace {

constexpr std::size_t kAddressBytes = 2 * sizeof(MacAddress);
// The kernel charges a socket more than this for any packet, for its own structures alone.
constexpr int kLeastChargePerPacket = 512;

Nanos time_of(const tpacket2_hdr& slot) { return slot.tp_sec * kSecond + slot.tp_nsec; }

// The kernel has taken off the outer VLAN tag. The virtio header before the frame leaves room.
void restore_tag(const tpacket2_hdr& slot, std::span<std::uint8_t>& frame) {
  frame = {frame.data() - kVlanTagBytes, frame.size() + kVlanTagBytes};
  std::memmove(frame.data(), frame.data() + kVlanTagBytes, kAddressBytes);
  header_at<std::array<Be16, 2>>(&frame[kAddressBytes]) = {Be16{slot.tp_vlan_tpid},
                                                           Be16{slot.tp_vlan_tci}};
}

}  // namespace

SocketPort::SocketPort(PortConfig config, const Interface& interface, const Shared& shared)
    : KernelPort(std::move(config), interface, shared), readings_(shared.queues) {
  const std::size_t frame_bytes =
      longest_frame(shared.mtu) + (shared.nic != nullptr ? sizeof(nic_shim) : 0);
  const auto add_to = [&](std::deque<ReceiveRing>& rings) -> ReceiveRing& {
    return rings.emplace_back(this->config(), interface.index, frame_bytes);
  };
  ReceiveRing& first = add_to(rings_);
  if (shared.steers || shared.steers_priority) {
    const std::uint16_t group = first.create_group(shared.reta->program());
    while (rings_.size() < queue_count()) add_to(rings_).join_group(group);
    // As large, since all of the traffic may have priority.
    while (shared.steers_priority && priority_rings_.size() < queue_count())
      add_to(priority_rings_).join_group(group);
  }
  while (senders_.size() < shared.pools->size()) {
    const PacketSocket& sender = senders_.emplace_back(this->config());
    sender.use_virtio_headers();
    sender.enlarge_send_buffer();
    sender.bind_to(interface.index, 0);
  }
  senders_.front().make_promiscuous(interface.index);
  for (ReceiveRing& ring : rings_) ring.begin();
  for (ReceiveRing& ring : priority_rings_) ring.begin();
}

std::size_t SocketPort::queue_depth() const {
  return config().queue_size * (steers_priority() ? 2 : 1);
}

std::size_t SocketPort::backlog(QueueId queue) {
  return rings_[queue].backlog() + (steers_priority() ? priority_rings_[queue].backlog() : 0);
}

Losses SocketPort::losses(QueueId queue) {
  const std::uint64_t regular = steers_priority() ? rings_[queue].overflows() : 0;
  Losses all = KernelPort::losses(queue);
  all.missed_regular = regular;
  return all;
}

std::uint64_t SocketPort::overflows(QueueId queue) {
  return rings_[queue].overflows() + (steers_priority() ? priority_rings_[queue].overflows() : 0);
}

// A frame in one ring is written after the earlier frames of its flow in the other. So a ring that
// seemed empty gets a second look once the other has shown a frame.
ReceiveRing* SocketPort::ring_with_oldest(QueueId queue) {
  ReceiveRing& regular = rings_[queue];
  const tpacket2_hdr* first = regular.front();
  const tpacket2_hdr* second = steers_priority() ? priority_rings_[queue].front() : nullptr;
  if (second == nullptr) return first != nullptr ? &regular : nullptr;
  if (first == nullptr) first = regular.front();
  return first != nullptr && time_of(*first) <= time_of(*second) ? &regular
                                                                 : &priority_rings_[queue];
}

bool SocketPort::read(QueueId queue, Nanos now) {
  Reading& reading = readings_[queue];
  reading.ring = ring_with_oldest(queue);
  if (const Nanos stop = stops_at_; stop != kNever && is_at_stop(queue, stop)) [[unlikely]]
    return false;
  if (reading.ring == nullptr) return false;
  fetch_frame(*reading.ring, rx_queue(queue));
  stamp(reading, now, rx_queue(queue).arrival);
  return true;
}

bool SocketPort::is_at_stop(QueueId queue, Nanos stop) {
  // A frame gets its timestamp a little before it comes to the ring.
  constexpr Nanos kLongestOnItsWay = 500 * kMicrosecond;
  Reading& reading = readings_[queue];
  const bool have_all_come = read_clock(CLOCK_REALTIME) - stop >= kLongestOnItsWay;
  reading.ring = ring_with_oldest(queue);
  if (reading.ring != nullptr && time_of(*reading.ring->front()) < stop) return false;
  if (have_all_come) reading.stopped_at = stop;
  return true;
}

bool SocketPort::has_stopped() const {
  return std::ranges::all_of(readings_,
                             [&](const Reading& each) { return each.stopped_at == stops_at_; });
}

void SocketPort::catch_up(Nanos time) {
  const std::span scratch(rx_queue(0).scratch.data<std::uint8_t>(), kScratchBytes);
  for (std::deque<ReceiveRing>* rings : {&rings_, &priority_rings_}) {
    for (ReceiveRing& ring : *rings) {
      for (; ring.front() != nullptr && time_of(*ring.front()) < time; ring.pop())
        ring.read_front(scratch);
    }
  }
}

void SocketPort::forget_losses() {
  for (std::deque<ReceiveRing>* rings : {&rings_, &priority_rings_}) {
    for (ReceiveRing& ring : *rings) ring.forget_overflows();
  }
}

void SocketPort::fetch_frame(ReceiveRing& ring, RxQueue& rx_queue) {
  const tpacket2_hdr& slot = *ring.front();
  Arrival& arrival = rx_queue.arrival;
  arrival.frame = {};
  const std::span<std::uint8_t> whole =
      ring.read_front({rx_queue.scratch.data<std::uint8_t>(), kScratchBytes});
  if (whole.empty()) {
    rx_queue.without_buffer.add();
    return;
  }
  std::memcpy(&arrival.virtio, whole.data(), sizeof(VirtioHeader));
  std::span frame = whole.subspan(sizeof(VirtioHeader));
  const std::uint8_t* const start = frame.data();
  const bool is_tagged = (slot.tp_status & TP_STATUS_VLAN_VALID) != 0;
  if (shared().nic != nullptr) {
    if (is_tagged) shared().nic->note_hidden_vlan_tag();
    arrival.tag = take_shim(frame);
  }
  if (is_tagged) restore_tag(slot, frame);
  arrival.virtio.checksum_start -= frame.data() - start;
  arrival.frame = frame;
  arrival.was_untagged = is_tagged;
}

// The kernel's timestamps put the packets of all queues in one order.
void SocketPort::stamp(Reading& reading, Nanos now, Arrival& arrival) const {
  constexpr std::uint64_t kSequenceMask = sequence_number(1, 0) - 1 - kCameLate;
  if (std::exchange(reading.now, now) != now) reading.kernel_now = read_clock(CLOCK_REALTIME);
  const Nanos received = time_of(*reading.ring->front());
  arrival.sequence = sequence_number(0, (elapsed(shared().epoch, received) & kSequenceMask) |
                                            (received < reading.latest_timestamp ? kCameLate : 0));
  reading.latest_timestamp = std::max(reading.latest_timestamp, received);
  arrival.time = elapsed(elapsed(received, reading.kernel_now), now);
}

std::size_t SocketPort::send(CoreId core, std::span<const Coalescer::Message> messages) {
  std::array<mmsghdr, kBatch> headers;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const std::span<iovec> parts = messages[i].parts;
    headers[i] = {.msg_hdr = {.msg_iov = parts.data(), .msg_iovlen = parts.size()}};
  }
  const int sent = sendmmsg(senders_[core].get(), headers.data(), messages.size(), 0);
  if (sent < 0) note_send_error();
  std::size_t packets = 0;
  for (const auto& message : messages.first(std::max(sent, 0))) packets += message.packets;
  return packets;
}

// A packet stays charged to its socket until the device is done with it. Waiting for no charge at
// all could last for ever under load, but the charge also bounds the number of packets.
bool SocketPort::has_sent_all_but(CoreId core, std::uint64_t recent) {
  int charge = 0;
  ioctl(senders_[core].get(), SIOCOUTQ, &charge);
  return std::cmp_less_equal(charge / kLeastChargePerPacket, recent);
}

}  // namespace flowshift
