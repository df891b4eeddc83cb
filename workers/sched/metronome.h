#pragma once

#include <atomic>
#include <vector>

#include "workers/base/random.h"
#include "workers/sched/scheduler.h"
#include "workers/sched/sleepers.h"
#include "workers/sched/try_lock.h"

namespace flowshift {

// Sleep-and-wake polling, after Faltelli et al. A thread that wakes tries a core's lock. If it
// wins, it polls until the core is empty and takes a short sleep. If it loses, it takes a long one.
// The lock covers the whole core, from reception to transmission, so order needs nothing more.
class Metronome final : public Scheduler {
 public:
  Metronome(Engine& engine, Threads& threads);

  Turn turn(ThreadId thread) override;
  void notify(CoreId core) override { core_states_[core].parked.wake_all(*threads_); }

  // The estimate of the core's utilisation, for a caller that knows it not to be running.
  double load(CoreId core) const { return core_states_[core].load; }

 private:
  struct alignas(kCacheLine) CoreState {
    TryLock lock;
    // It reads no queue and has had no work for a while, so its threads wait to be notified.
    std::atomic<bool> is_dormant{true};

    // For the lock's holder.
    Nanos left_at = kNever;
    Nanos last_work = 0;
    Nanos vacation = 0;
    Nanos busy = 0;
    double load = 0;
    double correction = 1;

    Sleepers parked;
  };

  struct alignas(kCacheLine) ThreadState {
    CoreId core = 0;
    bool holds_lock = false;
    Random random;
  };

  void begin_visit(ThreadId thread, CoreState& state, Nanos now);
  Turn end_visit(ThreadId thread, CoreState& state, Nanos now);
  Turn stand_by(ThreadId thread, Nanos now);
  Nanos short_sleep(CoreState& state) const;

  Engine* engine_;
  Threads* threads_;
  const SchedulingConfig* settings_;
  std::vector<CoreState> core_states_;      // By core.
  std::vector<ThreadState> thread_states_;  // By thread.
};

}  // namespace flowshift
