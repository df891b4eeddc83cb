#include "workers/engine/outbox.h"

#include <utility>

namespace flowshift {

bool Outbox::has_room(CoreSet cores, std::size_t limit, std::size_t count) const {
  bool room = true;
  cores.for_each([&](CoreId core) { room = room && ring_to(core).has_room(limit, count); });
  return room;
}

void Outbox::send_marker(CoreId to, Message marker, std::uint16_t subject) {
  require_room(push(to, {.shard = subject}, marker, ring_to(to).capacity()));
  flush();
}

void Outbox::report(Report::Kind kind, std::uint16_t subject) {
  require_room(fabric_->station(self_).reports.try_send({.kind = kind, .subject = subject}));
}

void Outbox::publish() {
  std::exchange(unflushed_, {}).for_each([&](CoreId to) {
    Ring<Packet>& ring = ring_to(to);
    if (to == self_) {
      ring.publish();
      return;
    }
    fabric_->station(self_).io->account(Work::kRingPush, ring.publish());
    fabric_->station(to).io->wake();
  });
}

}  // namespace flowshift
