#pragma once

#include <cstdint>

#include "workers/engine/shared_state.h"

namespace flowshift {

// One core's side of its rings to all cores and to the agent. Packets collect until flush().
class RingWriter {
 public:
  RingWriter(SharedState& shared_state, CoreId self) : shared_state_(&shared_state), self_(self) {}

  Ring<Packet>& ring_to(CoreId core) const { return shared_state_->ring(self_, core); }

  // False if the ring holds `limit` items already.
  bool push(CoreId to, const Packet& packet, Message message, std::size_t limit) {
    Ring<Packet>& ring = ring_to(to);
    if (!ring.has_room(limit)) [[unlikely]]
      return false;
    ring.push(packet).message = message;
    unflushed_.add(to);
    return true;
  }

  RingPosition last_position(CoreId to) const {
    return {.position = ring_to(to).pushed(), .from = self_, .to = to};
  }

  bool has_room(CoreSet cores, std::size_t limit, std::size_t count) const;

  // It goes behind every packet pushed so far.
  void send_marker(CoreId to, Message marker, std::uint16_t subject);
  void report(Report::Kind kind, std::uint16_t subject);

  void flush() {
    if (!unflushed_.empty()) publish();
  }

 private:
  void publish();

  SharedState* shared_state_;
  CoreId self_;
  CoreSet unflushed_;
};

}  // namespace flowshift
