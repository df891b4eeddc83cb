#include "workers/live/kernel/kernel_port.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "workers/live/offload/checksums.h"
#include "workers/net/rss_hash.h"

namespace flowshift {
namespace {

BufferPool::Buffer* buffer_of(const Packet& packet) {
  return static_cast<BufferPool::Buffer*>(packet.buffer);
}

}  // namespace

KernelPort::KernelPort(PortConfig config, const Interface& interface, const Shared& shared,
                       DeviceLosses::Side side)
    : Port(std::move(config)),
      interface_(interface),
      shared_(shared),
      rx_queues_(shared.queues),
      control_(this->config().device),
      device_losses_(interface.index, side) {}

std::size_t KernelPort::receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) {
  RxQueue& from = rx_queues_[queue];
  std::size_t count = 0;
  // Frames that are dropped here must not make the queue seem empty, or keep the core for ever.
  for (std::size_t left = queue_depth() + kBatch; count < packets.size();) {
    const bool has_segment = from.segmenter.has_more();
    if (!has_segment && (left-- == 0 || !read(queue, now))) break;
    Packet& packet = packets[count];
    if (has_segment ? take_segment(core, from, packet) : take_arrival(core, from, packet)) ++count;
    if (!from.segmenter.has_more()) release_frame(queue);
  }
  return count;
}

bool KernelPort::take_arrival(CoreId core, RxQueue& rx_queue, Packet& packet) {
  const std::span frame = rx_queue.arrival.frame;
  const VirtioHeader& virtio = rx_queue.arrival.virtio;
  if (frame.empty()) return false;
  if (shared_.steers) {
    const std::size_t hidden = rx_queue.arrival.was_untagged ? kVlanTagBytes : 0;
    rx_queue.bucket = rss_hash(frame.subspan(hidden)) & (shared_.reta->size() - 1);
  }
  if (virtio.is_large() && rx_queue.segmenter.begin(frame, virtio))
    return take_segment(core, rx_queue, packet);
  if (!make_room(core, rx_queue, frame.size(), packet)) return false;
  std::memcpy(packet.data, frame.data(), frame.size());
  if (virtio.needs_checksum())
    finish_checksum(packet.frame(), virtio.checksum_start, virtio.checksum_offset);
  return true;
}

bool KernelPort::take_segment(CoreId core, RxQueue& rx_queue, Packet& packet) {
  if (!make_room(core, rx_queue, rx_queue.segmenter.next_length(), packet)) {
    rx_queue.segmenter.skip_next();
    return false;
  }
  rx_queue.segmenter.write_next(packet.data);
  if (rx_queue.segmenter.has_more()) ++rx_queue.extra_segments;
  buffer_of(packet)->is_segment = true;
  return true;
}

bool KernelPort::make_room(CoreId core, RxQueue& rx_queue, std::size_t length, Packet& packet) {
  const Arrival& arrival = rx_queue.arrival;
  if (length > shared_.mtu &&
      !fits_mtu(length, header_at<EthernetHeader>(arrival.frame.data()).type, shared_.mtu)) {
    rx_queue.too_long.add();
    return false;
  }
  BufferPool::Buffer* buffer = (*shared_.pools)[core].take();
  if (buffer == nullptr) [[unlikely]] {
    rx_queue.without_buffer.add();
    return false;
  }
  buffer->is_segment = false;
  packet.buffer = buffer;
  packet.data = buffer->data();
  packet.arrival = arrival.time;
  packet.sequence = arrival.sequence;
  packet.length = packet.wire_length = length;
  packet.port = number();
  packet.bucket = rx_queue.bucket;
  packet.tag = arrival.tag;
  return true;
}

std::size_t KernelPort::transmit(CoreId core, Batch packets) {
  std::uint64_t segments = 0;
  for (std::size_t i = 0; i < std::min(packets.size(), kBatch); ++i) {
    segments |= std::uint64_t{buffer_of(*packets[i])->is_segment} << i;
  }
  // Such a device has the kernel cut a large frame up again, so nobody can tell that it was merged.
  if (interface_.lacks_tso) segments = Coalescer::check_checksums(packets, segments);
  const std::size_t sent = send(core, Coalescer(packets, segments).messages());
  for (const Packet* packet : packets.first(sent))
    (*shared_.pools)[core].give_back(buffer_of(*packet));
  return sent;
}

// The port's state tells of a device that is down or gone.
void KernelPort::note_send_error() {
  constexpr std::array kExpected{EAGAIN, ENOBUFS, ENETDOWN, ENXIO, EIO, EBADFD};
  if (std::ranges::count(kExpected, errno) == 0)
    send_error_.store(errno, std::memory_order_relaxed);
}

// A device counts for all its queues together.
Losses KernelPort::losses(QueueId queue) {
  const std::uint64_t in_device = queue == 0 ? device_losses_.count() : 0;
  return {.missed = in_device + overflows(queue) + rx_queues_[queue].without_buffer.get(),
          .too_long = rx_queues_[queue].too_long.get()};
}

std::vector<std::string> KernelPort::warnings() const {
  std::vector<std::string> lines;
  if (std::ranges::any_of(rx_queues_,
                          [](const RxQueue& each) { return each.too_long.get() != 0; })) {
    lines.push_back(
        config().says(fmt::format("dropping frames too long for an MTU of {}", shared_.mtu)));
  }
  if (const int error = send_error_.load(std::memory_order_relaxed); error != 0) {
    lines.push_back(config().says("cannot transmit: " + std::generic_category().message(error)));
  }
  return lines;
}

}  // namespace flowshift
