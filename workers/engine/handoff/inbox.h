#pragma once

#include <cstdint>

#include "workers/engine/shared_state.h"

namespace flowshift {

// One core's side of the rings that lead to it. Few of them are ever in use at once, and a thread
// may poll many cores, so this tracks which rings may hold packets.
class Inbox {
 public:
  Inbox(SharedState& shared_state, CoreId self)
      : shared_state_(&shared_state),
        self_(self),
        announced_(&shared_state.core_context(self).senders) {}

  Ring<Packet>& ring_from(CoreId core, RingKind kind) const {
    return shared_state_->ring(core, self_, kind);
  }

  // The cores that may have sent packets. The rings from all other cores are empty.
  CoreSet senders() const { return kept_ | CoreSet(announced_->load()); }

  // Once for each poll. Now and then it forgets the cores that have stopped sending.
  void age() {
    if (++polls_ % kPollsPerPeriod != 0 || senders().empty()) return;
    const CoreSet candidates = kept_;
    kept_ = CoreSet(announced_->exchange(0));
    candidates.for_each([&](CoreId core) {
      if (ring_from(core, RingKind::kRegular).available() != 0 ||
          ring_from(core, RingKind::kPriority).available() != 0) {
        kept_.add(core);
      }
    });
  }

 private:
  static constexpr std::uint32_t kPollsPerPeriod = 256;

  const SharedState* shared_state_;
  CoreId self_;
  std::atomic<std::uint64_t>* announced_;
  CoreSet kept_;
  std::uint32_t polls_ = 0;
};

}  // namespace flowshift
