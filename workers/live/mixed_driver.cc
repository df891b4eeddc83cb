#include "workers/live/mixed_driver.h"

#include <algorithm>

namespace flowshift {

Driver::Opened MixedDriver::open(const Config& config, Queues queues) {
  if (queues == Queues::kOnePerCore) {
    throw NoReta(reported_port_, kinds_ + " cannot share a RETA");
  }
  Opened all{.ports = std::vector<Port*>(owners_.size()),
             .why_no_smart_nic = "a SmartNIC cannot serve both " + kinds_};
  Config plain = config;
  plain.smartnic.reset();
  for (std::size_t driver = 0; driver < drivers_.size(); ++driver) {
    const Opened part = drivers_[driver]->open(plain, queues);
    auto next = part.ports.begin();
    for (std::size_t port = 0; port < owners_.size(); ++port) {
      if (owners_[port] == driver) all.ports[port] = *next++;
    }
    all.most_held = std::min(all.most_held, part.most_held);
    all.queues = std::max(all.queues, part.queues);
    all.sends_by_system_call = all.sends_by_system_call || part.sends_by_system_call;
    all.longest_transmission = std::max(all.longest_transmission, part.longest_transmission);
  }
  return all;
}

std::size_t MixedDriver::close() {
  std::size_t lost = 0;
  for (const auto& driver : drivers_) lost += driver->close();
  return lost;
}

std::vector<std::string> MixedDriver::warnings() const {
  std::vector<std::string> lines;
  for (const auto& driver : drivers_) {
    for (std::string& line : driver->warnings()) lines.push_back(std::move(line));
  }
  return lines;
}

void MixedDriver::enter_thread() {
  for (const auto& driver : drivers_) driver->enter_thread();
}

std::size_t MixedDriver::transmit(CoreId core, PortId id, Port& port, Batch packets) {
  const auto is_native = [&](const Packet* packet) { return owners_[packet->port] == owners_[id]; };
  if (std::ranges::all_of(packets, is_native)) return port.transmit(core, packets);

  // Of a frame in several buffers, only the first would be copied.
  const auto split = std::ranges::find_if(
      packets, [](const Packet* packet) { return packet->length != packet->wire_length; });
  const std::size_t sent = port.transmit_copies(core, {packets.begin(), split});
  for (const Packet* packet : packets.first(sent)) release(core, *packet);
  return sent;
}

}  // namespace flowshift
