#pragma once

#include "workers/engine/io.h"
#include "workers/threads/cycle_clock.h"
#include "workers/threads/doorbell.h"

namespace flowshift {

// The clock and the sleep of a core that is a real thread. A port adds the packets.
class ThreadIo : public Io {
 public:
  Nanos now() final { return latest_ = clock_.now(); }
  // What now() last returned. The engine asks just before it receives.
  Nanos latest() const { return latest_; }
  void wake() final { doorbell_.ring(); }
  Doorbell& doorbell() { return doorbell_; }
  // On the core's thread, before its first poll. It may lock and allocate.
  virtual void enter_thread() {}
  virtual void end_poll() {}

  // Time off the CPU does not count, so the cost is the same on a crowded machine.
  void spend(Nanos duration) final {
    constexpr Nanos kInterruption = 5 * kMicrosecond;
    for (Nanos spent = 0, before = now(), after = 0; spent < duration; before = after) {
      after = now();
      if (elapsed(before, after) < kInterruption) spent += elapsed(before, after);
    }
  }

 private:
  CycleClock clock_ = CycleClock::calibrated();
  Nanos latest_ = 0;
  alignas(kCacheLine) Doorbell doorbell_;  // Other cores read its line.
};

}  // namespace flowshift
