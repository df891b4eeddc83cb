#include "workers/live/tx_ports.h"

#include <algorithm>
#include <chrono>

namespace flowshift {
namespace {

constexpr std::chrono::microseconds kLongestLinger{100};

}  // namespace

TxPorts::TxPorts(CoreId core, Driver& driver, std::span<Port* const> ports)
    : core_(core), driver_(&driver) {
  for (Port* port : ports) ports_.push_back({.port = port});
}

void TxPorts::forward(PortId port, Batch packets) {
  std::uint64_t bytes = 0;
  for (const Packet* each : packets) bytes += each->wire_length;
  if (!packets.empty()) forward(port, packets, bytes);
}

void TxPorts::forward(PortId port, Batch packets, std::uint64_t bytes) {
  TxPort& tx_port = ports_[port];
  const std::size_t count =
      tx_port.port->is_up() ? driver_->transmit(core_, port, *tx_port.port, packets) : 0;
  if (count != packets.size()) [[unlikely]] {
    for (const Packet* refused : packets.subspan(count)) bytes -= refused->wire_length;
    drop_refused(tx_port, packets.subspan(count));
  }
  tx_port.since_checkpoint += count;
  tx_port.packets.add(count);
  tx_port.bytes.add(bytes);
}

void TxPorts::drop_refused(TxPort& tx_port, Batch packets) {
  const bool is_full = tx_port.port->is_up();
  tx_port.refused.add(packets.size());
  for (const Packet* packet : packets) {
    // One that waited for ARP may be of a chain that has gone since.
    if (is_full && shared_state_ != nullptr && packet->chain <= shared_state_->chains.size()) {
      shared_state_->count_for_class(core_, *packet, Verdict::kTransmitFull);
    }
    drop(*packet, is_full ? Drop::kTransmitFull : Drop::kLinkDown);
  }
}

bool TxPorts::originate(PortId port, std::span<std::uint8_t> frame) {
  Packet packet{.data = frame.data(), .length = static_cast<std::uint32_t>(frame.size())};
  TxPort& tx_port = ports_[port];
  if (!tx_port.port->is_up() || tx_port.port->transmit_copies(core_, std::array{&packet}) == 0)
    return false;
  ++tx_port.since_checkpoint;
  return true;
}

void TxPorts::count_as_forwarded(PortId port, Packet& packet, bool has_left) {
  if (!has_left) {
    drop_refused(ports_[port], std::array{&packet});
    return;
  }
  ports_[port].packets.add();
  ports_[port].bytes.add(packet.wire_length);
  driver_->release(core_, packet);
}

bool TxPorts::reshape(Packet& packet, const Extent& to) {
  if (!driver_->reshape(packet, to)) return false;
  packet.data = to.data;
  packet.length = to.length;
  packet.wire_length = to.wire_length;
  return true;
}

void TxPorts::drop(const Packet& packet, Drop reason) {
  driver_->release(core_, packet);
  dropped_[static_cast<int>(reason)].add();
}

std::uint64_t TxPorts::packets_out() const {
  std::uint64_t packets = 0;
  for (const TxPort& tx_port : ports_) packets += tx_port.packets.get();
  return packets;
}

void TxPorts::take_checkpoint() {
  for (TxPort& tx_port : ports_) tx_port.since_checkpoint = 0;
}

bool TxPorts::has_checkpoint_left() const {
  return std::ranges::all_of(ports_, [&](const TxPort& tx_port) {
    return has_sent_all_but(tx_port, tx_port.since_checkpoint);
  });
}

void TxPorts::linger(PortId port) const {
  const auto end = std::chrono::steady_clock::now() + kLongestLinger;
  while (!has_sent_all_but(ports_[port], 0) && std::chrono::steady_clock::now() < end) {
  }
}

bool TxPorts::has_sent_all_but(const TxPort& tx_port, std::uint64_t recent) const {
  Port& port = *tx_port.port;
  return !port.config().wire_order || !port.is_up() || port.has_sent_all_but(core_, recent);
}

}  // namespace flowshift
