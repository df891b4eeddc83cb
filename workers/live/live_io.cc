#include "workers/live/live_io.h"

#include <algorithm>

namespace flowshift {

LiveIo::LiveIo(CoreId core, Driver& driver, const Driver::Opened& opened,
               std::deque<InputQueue>& queues)
    : core_(core),
      driver_(&driver),
      queues_(&queues),
      longest_transmission_(opened.longest_transmission) {
  for (Port* port : opened.ports) exits_.push_back({.port = port});
}

// Ports are read in bursts, so a batch holds few runs of packets for the same port.
std::size_t LiveIo::transmit(Batch packets) {
  std::size_t taken = 0;
  for (std::size_t end = 0; taken == end && end < packets.size();) {
    Exit& exit = exit_for(*packets[taken]);
    while (end < packets.size() && &exit_for(*packets[end]) == &exit) ++end;
    const std::size_t count = exit.port->transmit(core_, packets.subspan(taken, end - taken));
    exit.since_checkpoint += count;
    taken += count;
  }
  transmitted_ += taken;
  return taken;
}

bool LiveIo::is_on_wire(std::uint64_t count) {
  while (on_wire_ < std::min(count, transmitted_)) {
    if (checkpoint_ == on_wire_) take_checkpoint();
    if (!has_checkpoint_left()) return false;
    on_wire_ = checkpoint_;
  }
  return true;
}

void LiveIo::take_checkpoint() {
  checkpoint_ = transmitted_;
  checkpoint_time_ = now();
  for (Exit& exit : exits_) exit.since_checkpoint = 0;
}

bool LiveIo::has_checkpoint_left() {
  return elapsed(checkpoint_time_, now()) >= longest_transmission_ ||
         std::ranges::all_of(exits_, [&](const Exit& exit) {
           return !exit.port->config().wire_order ||
                  exit.port->has_sent_all_but(core_, exit.since_checkpoint);
         });
}

}  // namespace flowshift
