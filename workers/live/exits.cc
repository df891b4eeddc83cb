#include "workers/live/exits.h"

#include <algorithm>
#include <chrono>

namespace flowshift {
namespace {

constexpr std::chrono::microseconds kLongestLinger{100};

}  // namespace

Exits::Exits(CoreId core, Driver& driver, std::span<Port* const> ports)
    : core_(core), driver_(&driver) {
  for (Port* port : ports) exits_.push_back({.port = port});
}

std::size_t Exits::transmit(PortId port, Batch packets) {
  Exit& exit = exits_[port];
  const std::size_t count = driver_->transmit(core_, port, *exit.port, packets);
  exit.since_checkpoint += count;
  return count;
}

void Exits::forward(PortId port, Batch packets) {
  if (packets.empty()) return;
  const std::size_t count = transmit(port, packets);
  packets_out_.add(count);
  std::uint64_t bytes = 0;
#pragma GCC unroll 4
  for (const Packet* sent : packets.first(count)) bytes += sent->wire_length;
  bytes_out_.add(bytes);
  for (const Packet* refused : packets.subspan(count)) {
    // One that waited for ARP may be of a chain that has gone since.
    if (fabric_ != nullptr && refused->chain <= fabric_->chains.size()) {
      fabric_->count_for_class(core_, *refused, Verdict::kTransmitFull);
    }
    drop(*refused, Drop::kTransmitFull);
  }
}

void Exits::originate(PortId port, std::span<std::uint8_t> frame) {
  Packet packet{.data = frame.data(), .length = static_cast<std::uint32_t>(frame.size())};
  Exit& exit = exits_[port];
  exit.since_checkpoint += exit.port->transmit_copies(core_, std::array{&packet});
}

void Exits::drop(const Packet& packet, Drop reason) {
  driver_->release(core_, packet);
  dropped_[static_cast<int>(reason)].add();
}

void Exits::take_checkpoint() {
  for (Exit& exit : exits_) exit.since_checkpoint = 0;
}

bool Exits::has_checkpoint_left() const {
  return std::ranges::all_of(
      exits_, [&](const Exit& exit) { return has_sent_all_but(exit, exit.since_checkpoint); });
}

void Exits::linger(PortId port) const {
  const auto end = std::chrono::steady_clock::now() + kLongestLinger;
  while (!has_sent_all_but(exits_[port], 0) && std::chrono::steady_clock::now() < end) {
  }
}

bool Exits::has_sent_all_but(const Exit& exit, std::uint64_t recent) const {
  return !exit.port->config().wire_order || exit.port->has_sent_all_but(core_, recent);
}

}  // namespace flowshift
