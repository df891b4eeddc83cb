#pragma once

#include <cstddef>

#include "workers/engine/engine.h"
#include "workers/sched/busy_meter.h"
#include "workers/sched/poll_list.h"
#include "workers/sched/thread_io.h"

namespace flowshift {

// The CPUs that this process may run on.
std::size_t usable_cpus();
// The control thread and the ports need a CPU as well.
inline bool must_share_cpus(std::size_t cores) { return cores + 1 > usable_cpus(); }
// With more busy threads than CPUs, spinning would only delay the others.
constexpr Nanos spin_before_sleep(bool shares_cpu) { return (shares_cpu ? 2 : 200) * kMicrosecond; }
// For this thread. By default the kernel adds 50 microseconds to every timed sleep.
void sharpen_timers();

// Polls a real thread's cores, and books its load. Make it on that thread.
class Poller {
 public:
  Poller(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu);

  // Whether there was work.
  bool poll();
  // After a poll without work. It returns at once until the thread has been idle for a while.
  void rest(Nanos at_most = kNever);
  // The time since the last poll went into the core's packets.
  void count_as_work() { meter_.count_poll(true, last_poll_ = io_->own_time()); }
  void book() { meter_.book(); }
  std::span<const CoreId> cores() const { return list_.cores(); }

 private:
  Nanos poll_core(CoreId core, bool runs_regular);

  Engine* engine_;
  PollList list_;
  CoreStats* stats_;
  ThreadIo* io_;
  Nanos spin_;
  Nanos last_poll_;
  Nanos last_work_;
  BusyMeter meter_;
  bool armed_ = false;
};

}  // namespace flowshift
