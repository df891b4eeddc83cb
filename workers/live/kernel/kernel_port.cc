#include "workers/live/kernel/kernel_port.h"

#include <fmt/core.h>

#include <algorithm>

#include "workers/bpf/rss_program.h"
#include "workers/net/headers.h"

namespace flowshift {

KernelPort::KernelPort(PortConfig config, const Interface& interface, const Shared& shared,
                       std::size_t queues, DeviceLosses::Side side)
    : Port(std::move(config)),
      interface_(interface),
      shared_(shared),
      tallies_(queues),
      device_losses_(interface.index, side) {}

bool KernelPort::make_room(CoreId core, QueueId queue, std::size_t length, Be16 type,
                           Packet& packet) {
  // A packet socket may send beyond the MTU only by one 802.1Q tag.
  const std::size_t free_tag = type == Be16{ether_type::kVlan} ? kVlanTagBytes : 0;
  if (length > ETH_HLEN + free_tag + shared_.mtu) [[unlikely]] {
    tallies_[queue].too_long.add();
    return false;
  }
  BufferPool::Buffer* buffer = (*shared_.pools)[core].take();
  if (buffer == nullptr) [[unlikely]] {
    tallies_[queue].without_buffer.add();
    return false;
  }
  packet.buffer = buffer;
  packet.data = buffer->data();
  packet.length = packet.wire_length = length;
  packet.port = number();
  return true;
}

bool KernelPort::copy_in(CoreId core, QueueId queue, std::span<const std::uint8_t> frame, Nanos now,
                         Packet& packet) {
  const Be16 type =
      frame.size() < ETH_HLEN ? Be16{0} : header_at<EthernetHeader>(frame.data()).type;
  if (!make_room(core, queue, frame.size(), type, packet)) return false;
  std::ranges::copy(frame, packet.data);
  packet.arrival = now;
  // Nothing tells the order of packets in different queues. Source 0 is for timestamps.
  packet.sequence = sequence_number(1 + queue, tallies_[queue].received++);
  if (shared_.reta != nullptr) packet.bucket = rss_hash(frame) & (shared_.reta->size() - 1);
  return true;
}

std::size_t KernelPort::transmit(CoreId core, Batch packets) {
  const std::size_t sent = transmit_copies(core, packets);
  for (const Packet* packet : packets.first(sent)) {
    (*shared_.pools)[core].give_back(static_cast<BufferPool::Buffer*>(packet->buffer));
  }
  return sent;
}

void KernelPort::note_send_error() {
  if (errno != EAGAIN && errno != ENOBUFS) send_error_.store(errno, std::memory_order_relaxed);
}

// A device counts for all its queues together.
Losses KernelPort::losses(QueueId queue) {
  const std::uint64_t in_device = queue == 0 ? device_losses_.count() : 0;
  return {.missed = in_device + overflows(queue) + tallies_[queue].without_buffer.get(),
          .too_long = tallies_[queue].too_long.get()};
}

std::vector<std::string> KernelPort::warnings() const {
  const auto any = [&](Counter Tally::* counter) {
    return std::ranges::any_of(tallies_, [&](const Tally& t) { return (t.*counter).get() != 0; });
  };
  std::vector<std::string> lines;
  if (any(&Tally::too_long)) {
    lines.push_back(config().says(fmt::format(
        "dropping frames too long for an MTU of {}; if offloads made them, run `ethtool -K {} gro "
        "off lro off`, or `ethtool -K PEER tx off` for the peer of a veth",
        shared_.mtu, config().device)));
  }
  if (any(&Tally::without_checksum)) {
    lines.push_back(config().says(
        "frames arrive with unfinished checksums, which their receivers will refuse; run `ethtool "
        "-K PEER tx off` for the device that sends them"));
  }
  if (const int error = send_error_.load(std::memory_order_relaxed); error != 0) {
    lines.push_back(config().says("cannot transmit: " + std::generic_category().message(error)));
  }
  return lines;
}

}  // namespace flowshift
