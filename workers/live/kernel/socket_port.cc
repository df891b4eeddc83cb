#include "workers/live/kernel/socket_port.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "smartnic/xdp_nic.h"
#include "workers/bpf/rss_program.h"
#include "workers/net/headers.h"
#include "workers/sched/cycle_clock.h"

namespace flowshift {
namespace {

constexpr std::size_t kAddressBytes = 2 * ETH_ALEN;
// In a sequence number: the queue has had a packet with a later timestamp.
constexpr std::uint64_t kCameLate = 1;
constexpr std::uint64_t kSequenceMask = sequence_number(1, 0) - 1 - kCameLate;

Nanos time_of(const tpacket2_hdr& slot) { return slot.tp_sec * kSecond + slot.tp_nsec; }

// Only somebody who detaches the program can make a frame come without one.
xdp::Shim take_shim(std::span<const std::uint8_t>& frame) {
  xdp::Shim shim{};
  if (frame.size() < sizeof(shim) + ETH_HLEN) return {};
  std::memcpy(&shim, frame.data(), sizeof(shim));
  if (shim.type != xdp::Shim::kEtherType) return {};
  frame = frame.subspan(sizeof(shim));
  return shim;
}

}  // namespace

SocketPort::SocketPort(PortConfig config, const Interface& interface, const Shared& shared)
    : WirePort(std::move(config), interface, shared, shared.queues) {
  const std::size_t frame_bytes =
      longest_frame(shared.mtu) + (shared.nic != nullptr ? sizeof(xdp::Shim) : 0);
  const std::size_t slots = this->config().queue_size;
  ReceiveRing& first = rings_.emplace_back(interface.index, slots, frame_bytes);
  if (shared.reta != nullptr || shared.priority_program != nullptr) {
    const std::uint16_t group =
        first.found_group(shared.priority_program != nullptr ? shared.priority_program->get()
                                                             : shared.reta->program());
    while (rings_.size() < queue_count())
      rings_.emplace_back(interface.index, slots, frame_bytes).join_group(group);
    // As large, since all of the traffic may have priority.
    while (shared.priority_program != nullptr && priority_rings_.size() < queue_count())
      priority_rings_.emplace_back(interface.index, slots, frame_bytes).join_group(group);
  }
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

std::size_t SocketPort::receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) {
  if (ring_with_oldest(queue) == nullptr) return 0;
  const Nanos kernel_now = read_clock(CLOCK_REALTIME);
  std::size_t count = 0;
  // Frames that are dropped here must not make the queue seem empty, or keep the core for ever.
  for (std::size_t left = queue_depth(); left != 0 && count < packets.size(); --left) {
    ReceiveRing* ring = ring_with_oldest(queue);
    if (ring == nullptr) break;
    const tpacket2_hdr* slot = ring->front();
    if (Packet& packet = packets[count]; copy_out(core, queue, *slot, packet)) {
      // The kernel's timestamps put the packets of all queues in one order.
      const Nanos received = time_of(*slot);
      Nanos& latest = tally(queue).latest_timestamp;
      packet.sequence = sequence_number(0, (elapsed(shared().epoch, received) & kSequenceMask) |
                                               (received < latest ? kCameLate : 0));
      latest = std::max(latest, received);
      packet.arrival = elapsed(elapsed(received, kernel_now), now);
      ++count;
    }
    ring->pop();
  }
  return count;
}

bool SocketPort::came_out_of_order(const Packet& packet) const {
  return (packet.sequence & kCameLate) != 0;
}

// The kernel has taken off the outer VLAN tag, and this puts it back.
bool SocketPort::copy_out(CoreId core, QueueId queue, const tpacket2_hdr& slot, Packet& packet) {
  std::span frame(reinterpret_cast<const std::uint8_t*>(&slot) + slot.tp_mac, slot.tp_snaplen);
  std::size_t length = slot.tp_len;
  Be16 type{0};
  const bool tagged = (slot.tp_status & TP_STATUS_VLAN_VALID) != 0;
  if (shared().nic != nullptr) {
    if (tagged) shared().nic->note_hidden_vlan_tag();
    const xdp::Shim shim = take_shim(frame);
    packet.tag = shim.tag;
    length -= slot.tp_snaplen - frame.size();
    type = header_at<EthernetHeader>(frame.data()).type;  // The kernel has not looked behind it.
  }
  if (tagged) type = Be16{slot.tp_vlan_tpid};
  if (!make_room(core, queue, length + (tagged ? kVlanTagBytes : 0), type, packet)) return false;
  if ((slot.tp_status & TP_STATUS_CSUMNOTREADY) != 0) tally(queue).without_checksum.add();

  std::ranges::copy(frame, packet.data + packet.length - frame.size());
  if (tagged) {
    std::ranges::copy(frame.first(kAddressBytes), packet.data);
    header_at<std::array<Be16, 2>>(packet.data + kAddressBytes) = {type, Be16{slot.tp_vlan_tci}};
  }
  if (shared().reta != nullptr) packet.bucket = rss_hash(frame) & (shared().reta->size() - 1);
  return true;
}

}  // namespace flowshift
