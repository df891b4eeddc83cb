#pragma once

#include "workers/engine/io.h"
#include "workers/sched/cycle_clock.h"
#include "workers/sched/doorbell.h"

namespace flowshift {

class Scheduler;

// The clock and the sleep of a core on real threads. A port adds the packets.
class ThreadIo : public Io {
 public:
  Nanos now() final { return latest_ = clock_.now(); }
  // For the core's own thread, while another may be polling the core.
  Nanos own_time() const { return clock_.now(); }
  // What now() last returned. The engine asks just before it receives.
  Nanos latest() const { return latest_; }
  void wake() final { scheduler_ == nullptr ? doorbell_.ring() : notify_scheduler(); }
  // While no thread polls: wake-ups go to that scheduler, or with null to the doorbell.
  void report_to(Scheduler* scheduler, CoreId core) {
    scheduler_ = scheduler;
    own_number_ = core;
  }
  Doorbell& doorbell() { return doorbell_; }
  // On each thread, before its first poll. It may lock and allocate.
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
  void notify_scheduler() const;

  CycleClock clock_ = CycleClock::calibrated();
  Nanos latest_ = 0;
  // Other cores read these lines.
  alignas(kCacheLine) Scheduler* scheduler_ = nullptr;
  CoreId own_number_ = 0;
  Doorbell doorbell_;
};

}  // namespace flowshift
