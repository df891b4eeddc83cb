#include "workers/live/xdp/xdp_port.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <thread>

#include "smartnic/xdp_nic.h"
#include "workers/bpf/bpf.h"
#include "workers/live/offload/checksums.h"

namespace flowshift {
namespace {

constexpr Nanos kQueueCheckPeriod = 200 * kMillisecond;

}  // namespace

XdpPort::XdpPort(PortConfig config, const Interface& interface, const Setting& setting)
    : Port(std::move(config)),
      interface_(interface),
      setting_(setting),
      promiscuous_socket_(this->config()),
      control_(this->config().device),
      device_losses_(interface.index, DeviceLosses::Side::kReceive),
      readings_(setting.queues) {
  promiscuous_socket_.make_promiscuous(interface.index);
  try {
    open_sockets();
  } catch (...) {
    // The kernel stops a queue a little after its socket has closed, and writes to its buffers
    // until then.
    sockets_.clear();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    close_sockets();
    throw;
  }
}

XdpPort::~XdpPort() { close_sockets(); }

void XdpPort::open_sockets() {
  const std::span inherited = std::exchange(setting_.inherited_sockets, {});
  if (!inherited.empty() && inherited.size() != interface_.receive_queues)
    throw PortError(config(),
                    "the number of the device's receive queues changed during the upgrade");
  for (std::uint32_t queue = 0; queue < interface_.receive_queues; ++queue) {
    const XdpSocket::Place place{.port = &config(),
                                 .borrower = setting_.borrower,
                                 .interface = interface_.index,
                                 .queue = queue};
    if (inherited.empty()) {
      sockets_.emplace_back(place, *setting_.umem, queue == 0 ? nullptr : &sockets_.front());
      bpf::write(setting_.socket_map, queue, sockets_.back().descriptor());
    } else {
      sockets_.emplace_back(place, *setting_.umem, inherited[queue]);
    }
    readings_[queue % queue_count()].sockets.push_back(&sockets_.back());
  }
  is_zero_copy_ = sockets_.front().is_zero_copy();
  // The host of a virtio device moves a flow to the queue that last sent on it, which reorders it.
  const std::size_t senders =
      interface_.is_virtio
          ? 1
          : std::min({sockets_.size(), interface_.transmit_queues, setting_.cores});
  while (senders_.size() < senders) senders_.emplace_back(sockets_[senders_.size()]);
}

void XdpPort::close_sockets() {
  for (auto& sender : senders_) sender.finish(Umem::kNoCore);
  senders_.clear();
  sockets_.clear();
  setting_.umem->reclaim_from(setting_.borrower);
}

void XdpPort::finish() {
  for (auto& sender : senders_) {
    sender.finish(Umem::kNoCore);
    if (!is_up()) sender.queue().count_untaken_as_lost();
  }
}

void XdpPort::let_go() {
  for (auto& sender : senders_) {
    sender.finish(Umem::kNoCore);
    sender.queue().let_go();
  }
}

void XdpPort::forget_losses() {
  for (XdpSocket& socket : sockets_) socket.forget_overflows();
}

void XdpPort::take_over() {
  for (XdpSocket& socket : sockets_) socket.take_over();
  for (auto& sender : senders_) sender.queue().take_over();
}

// A queue without a socket would drop its frames. Asking takes the kernel's lock on all devices.
LinkStatus XdpPort::probe() {
  LinkStatus link = control_.link_of(interface_.index);
  const Nanos now = read_clock(CLOCK_MONOTONIC);
  if (link.state == LinkState::kUp && elapsed(queues_checked_, now) >= kQueueCheckPeriod) {
    queues_checked_ = now;
    if (control_.receive_queues() > sockets_.size())
      link = {.state = LinkState::kResetting, .cause = "the device has gained receive queues"};
  }
  set_up(link.state == LinkState::kUp);
  return link;
}

std::size_t XdpPort::receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) {
  for (std::size_t i = queue; i < senders_.size(); i += queue_count()) senders_[i].flush(core);
  Reading& reading = readings_[queue];
  std::array<xdp_desc, kBatch> frames;
  std::size_t count = 0;
  const std::size_t first = reading.first_socket++;
  for (std::size_t i = 0; i < reading.sockets.size() && count < packets.size(); ++i) {
    XdpSocket& socket = *reading.sockets[(first + i) % reading.sockets.size()];
    const std::span room = std::span(frames).first(std::min(packets.size() - count, kBatch));
    for (const xdp_desc& frame : room.first(socket.receive(core, room))) {
      if (describe(core, queue, frame, now, packets[count])) ++count;
    }
  }
  return count;
}

bool XdpPort::describe(CoreId core, QueueId queue, const xdp_desc& frame, Nanos now,
                       Packet& packet) {
  Reading& reading = readings_[queue];
  std::span bytes(setting_.umem->at(frame.addr), frame.len);
  packet.tag = setting_.has_shims ? take_shim(bytes) : 0;
  if (bytes.size() > setting_.mtu &&
      !fits_mtu(bytes.size(), header_at<EthernetHeader>(bytes.data()).type, setting_.mtu)) {
    reading.too_long.add();
    setting_.umem->give_back(core, frame.addr);
    return false;
  }
  finish_checksum_if_unfinished(bytes);
  packet.buffer = packet.data = bytes.data();
  packet.arrival = now;
  // Nothing tells the order of packets in different queues. Source 0 is for timestamps.
  packet.sequence = sequence_number(1 + queue, reading.next_number++);
  packet.length = packet.wire_length = bytes.size();
  packet.port = number();
  return true;
}

std::size_t XdpPort::backlog(QueueId queue) {
  std::size_t frames = 0;
  for (const XdpSocket* socket : readings_[queue].sockets) frames += socket->backlog();
  return frames;
}

std::size_t XdpPort::transmit(CoreId core, Batch packets) {
  std::array<xdp_desc, kBatch> frames;
  const std::size_t count = std::min(packets.size(), kBatch);
  for (std::size_t i = 0; i < count; ++i) {
    frames[i] = {.addr = setting_.umem->address_of(packets[i]->data), .len = packets[i]->length};
  }
  return sender_of(core).send(core, std::span(frames).first(count));
}

std::size_t XdpPort::transmit_copies(CoreId core, Batch packets) {
  Umem& umem = *setting_.umem;
  std::array<xdp_desc, kBatch> frames;
  std::size_t count = 0;
  for (const Packet* packet : packets.first(std::min(packets.size(), kBatch))) {
    const auto buffer = packet->length <= longest_frame(mtu()) ? umem.take(core) : std::nullopt;
    if (!buffer) break;
    frames[count] = {.addr = *buffer + Umem::kHeadroom, .len = packet->length};
    std::memcpy(umem.at(frames[count++].addr), packet->data, packet->length);
  }
  const std::size_t sent = sender_of(core).send(core, std::span(frames).first(count));
  for (std::size_t i = sent; i < count; ++i) umem.give_back(core, frames[i].addr);
  return sent;
}

bool XdpPort::has_sent_all_but(CoreId core, std::uint64_t recent) {
  return senders_.size() == 1 || sender_of(core).has_sent_all_but(core, recent);
}

// A device counts for all its queues together.
Losses XdpPort::losses(QueueId queue) {
  Losses all{.missed = queue == 0 ? device_losses_.count() : 0,
             .too_long = readings_[queue].too_long.get()};
  for (const XdpSocket* socket : readings_[queue].sockets) all.missed += socket->overflows();
  return all;
}

Unsent XdpPort::unsent() const {
  Unsent all;
  for (const auto& sender : senders_) all += sender.queue().unsent();
  return all;
}

std::vector<std::string> XdpPort::warnings() const {
  if (!interface_.strips_vlan_tags) return {};
  return {
      config().says("the device takes VLAN tags off before XDP sees them, and this cannot be "
                    "turned off, so tagged frames will leave untagged")};
}

}  // namespace flowshift
