#include "workers/sched/poller.h"

#include <sched.h>
#include <sys/prctl.h>

namespace flowshift {

void sharpen_timers() { prctl(PR_SET_TIMERSLACK, 1); }

std::size_t usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

Poller::Poller(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu)
    : core_(&engine.core(id)),
      stats_(&engine.shared_state().core_context(id).stats),
      io_(&io),
      spin_(spin_before_sleep(shares_cpu)),
      last_poll_(io.now()),
      last_work_(last_poll_),
      meter_(stats_->busy_ns, last_poll_) {
  sharpen_timers();
}

bool Poller::poll() {
  const std::uint64_t executed = stats_->executed.get();
  const bool worked = core_->poll();
  io_->end_poll();
  const Nanos began = std::exchange(last_poll_, io_->now());
  meter_.count_poll(worked, last_poll_);
  if (worked) {
    stats_->polls.record(stats_->executed.get() - executed, elapsed(began, last_poll_));
    last_work_ = last_poll_;
    if (std::exchange(armed_, false)) io_->doorbell().disarm();
  }
  return worked;
}

void Poller::rest(Nanos at_most) {
  const Nanos until_due = elapsed(last_poll_, core_->next_poll());
  if (elapsed(last_work_, last_poll_) < spin_ || until_due < spin_) return;
  // One more poll comes between arming and sleeping.
  if (!std::exchange(armed_, true)) {
    io_->doorbell().arm();
    return;
  }
  meter_.book();
  io_->doorbell().sleep(std::min(until_due, at_most));
  armed_ = false;
  meter_.resume(last_poll_ = io_->now());
}

}  // namespace flowshift
