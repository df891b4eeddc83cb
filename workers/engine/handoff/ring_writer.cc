#include "workers/engine/handoff/ring_writer.h"

#include <utility>

namespace flowshift {

bool RingWriter::has_room(CoreSet cores, std::size_t limit, std::size_t count) const {
  bool room = true;
  cores.for_each([&](CoreId core) {
    room = room && ring_to(core, RingKind::kRegular).has_room(limit, count) &&
           ring_to(core, RingKind::kPriority).has_room(limit, count);
  });
  return room;
}

void RingWriter::send_marker(CoreId to, Message marker, std::uint16_t subject, RingKind kind) {
  require_room(push(to, kind, {.shard = subject}, marker, ring_to(to, kind).capacity()));
  flush();
}

void RingWriter::report(Report::Kind kind, std::uint16_t subject) {
  require_room(
      shared_state_->core_context(self_).reports.try_send({.kind = kind, .subject = subject}));
}

void RingWriter::publish() {
  const std::array unflushed = std::exchange(unflushed_, {});
  (unflushed[0] | unflushed[1]).for_each([&](CoreId to) {
    std::size_t count = 0;
    for (const RingKind kind : {RingKind::kRegular, RingKind::kPriority}) {
      if (unflushed[static_cast<std::size_t>(kind)].contains(to))
        count += ring_to(to, kind).publish();
    }
    if (to != self_) shared_state_->core_context(self_).io->account(Work::kRingPush, count);
    notify(to);
  });
}

// The first wake-up's fence puts the packets before the look at `senders`. So a core that clears
// the bit after that look finds them.
void RingWriter::notify(CoreId to) const {
  const Reflex& reflex = shared_state_->reflex;
  const bool is_on_other_thread = reflex.thread_of(to) != reflex.thread_of(self_);
  if (is_on_other_thread) shared_state_->wake(to);
  std::atomic<std::uint64_t>& senders = shared_state_->core_context(to).senders;
  if (CoreSet(senders.load()).contains(self_)) return;
  senders |= std::uint64_t{1} << self_;
  if (is_on_other_thread) shared_state_->wake(to);
}

}  // namespace flowshift
