#pragma once

#include <array>
#include <cstdint>

#include "workers/engine/shared_state.h"

namespace flowshift {

// One core's side of its rings to all cores and to the control thread. Packets collect until
// flush().
class RingWriter {
 public:
  RingWriter(SharedState& shared_state, CoreId self) : shared_state_(&shared_state), self_(self) {}

  Ring<Packet>& ring_to(CoreId core, RingKind kind) const {
    return shared_state_->ring(self_, core, kind);
  }

  // False if the ring holds `limit` items already.
  bool push(CoreId to, RingKind kind, const Packet& packet, Message message, std::size_t limit) {
    Ring<Packet>& ring = ring_to(to, kind);
    if (!ring.has_room(limit)) [[unlikely]]
      return false;
    ring.push(packet).message = message;
    unflushed_[static_cast<std::size_t>(kind)].add(to);
    return true;
  }

  RingPosition last_position(CoreId to, RingKind kind) const {
    return {.position = ring_to(to, kind).pushed(),
            .is_priority_ring = static_cast<std::uint8_t>(kind),
            .from = self_,
            .to = to};
  }

  // In both rings to each of the cores.
  bool has_room(CoreSet cores, std::size_t limit, std::size_t count) const;

  // It goes behind every packet pushed to that ring so far.
  void send_marker(CoreId to, Message marker, std::uint16_t subject,
                   RingKind kind = RingKind::kPriority);
  void report(Report::Kind kind, std::uint16_t subject);

  void flush() {
    if (!(unflushed_[0] | unflushed_[1]).empty()) publish();
  }

 private:
  void publish();
  void notify(CoreId to) const;

  SharedState* shared_state_;
  CoreId self_;
  std::array<CoreSet, 2> unflushed_;  // By RingKind.
};

}  // namespace flowshift
