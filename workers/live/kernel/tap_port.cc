#include "workers/live/kernel/tap_port.h"

#include <cstring>
#include <utility>

namespace flowshift {

TapPort::TapPort(PortConfig config, TapDevice& device, const Interface& interface,
                 const Shared& shared)
    : KernelPort(std::move(config), interface, shared, DeviceLosses::Side::kTransmit),
      device_(&device) {
  // Nothing tells the order of packets in different queues. Source 0 is for timestamps.
  for (std::size_t queue = 0; queue < queue_count(); ++queue) {
    rx_queue(queue).arrival.sequence = sequence_number(1 + queue, first_packet_number());
  }
  if (shared.steers) {
    device.use_queues(queue_count(), shared.reta->program_for_frames());
  } else {
    device.use_one_queue();
  }
}

// The interface's address is the kernel's, so the worker takes a local one beside it.
MacAddress TapPort::mac() const {
  MacAddress own = KernelPort::mac();
  own.front() |= 2U;
  own.back() ^= 1U;
  return own;
}

// A tap that has moved to another namespace still works, though its flags cannot be read.
LinkStatus TapPort::probe() {
  const LinkStatus link = KernelPort::probe();
  return link.state == LinkState::kGone && !device_->is_gone() ? LinkStatus{} : link;
}

bool TapPort::read(QueueId queue, Nanos now) {
  auto* const scratch = rx_queue(queue).scratch.data<std::uint8_t>();
  const ssize_t length = ::read(device_->descriptor(queue), scratch, kScratchBytes);
  if (std::cmp_less(length, sizeof(VirtioHeader))) return false;
  Arrival& arrival = rx_queue(queue).arrival;
  std::memcpy(&arrival.virtio, scratch, sizeof(VirtioHeader));
  arrival.frame = std::span(scratch, length).subspan(sizeof(VirtioHeader));
  arrival.time = now;
  ++arrival.sequence;
  return true;
}

std::size_t TapPort::send(CoreId core, std::span<const Coalescer::Message> messages) {
  const int descriptor = device_->descriptor(core % queue_count());
  std::size_t sent = 0;
  for (const auto& [parts, packets] : messages) {
    if (writev(descriptor, parts.data(), static_cast<int>(parts.size())) < 0) {
      note_send_error();
      break;
    }
    sent += packets;
  }
  return sent;
}

}  // namespace flowshift
