#include "workers/engine/handoff/ring_writer.h"

#include <utility>

namespace flowshift {

bool RingWriter::has_room(CoreSet cores, std::size_t limit, std::size_t count) const {
  bool room = true;
  cores.for_each([&](CoreId core) { room = room && ring_to(core).has_room(limit, count); });
  return room;
}

void RingWriter::send_marker(CoreId to, Message marker, std::uint16_t subject) {
  require_room(push(to, {.shard = subject}, marker, ring_to(to).capacity()));
  flush();
}

void RingWriter::report(Report::Kind kind, std::uint16_t subject) {
  require_room(
      shared_state_->core_context(self_).reports.try_send({.kind = kind, .subject = subject}));
}

void RingWriter::publish() {
  std::exchange(unflushed_, {}).for_each([&](CoreId to) {
    Ring<Packet>& ring = ring_to(to);
    if (to == self_) {
      ring.publish();
      return;
    }
    shared_state_->core_context(self_).io->account(Work::kRingPush, ring.publish());
    shared_state_->core_context(to).io->wake();
  });
}

}  // namespace flowshift
