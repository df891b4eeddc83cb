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
    : engine_(&engine),
      list_(engine, id),
      stats_(&engine.shared_state().core_context(id).stats),
      io_(&io),
      spin_(spin_before_sleep(shares_cpu)),
      last_poll_(io.own_time()),
      last_work_(last_poll_),
      meter_(stats_->busy_ns, last_poll_) {
  sharpen_timers();
}

bool Poller::poll() {
  const bool worked = list_.poll_round(
      [this](CoreId core, bool runs_regular) { return poll_core(core, runs_regular); });
  if (list_.cores().empty()) meter_.count_poll(false, last_poll_ = io_->own_time());
  if (worked) {
    last_work_ = last_poll_;
    if (std::exchange(armed_, false)) io_->doorbell().disarm();
  }
  return worked;
}

// Returns how long the core worked.
Nanos Poller::poll_core(CoreId core, bool runs_regular) {
  const CoreContext& context = engine_->shared_state().core_context(core);
  const std::uint64_t executed = context.stats.executed.get();
  const bool worked = engine_->core(core).poll(runs_regular);
  // Only the hosts of real threads make a Poller, and all their cores have a ThreadIo.
  auto& io = static_cast<ThreadIo&>(*context.io);  // NOLINT(*-static-cast-downcast)
  io.end_poll();
  const Nanos began = std::exchange(last_poll_, io.now());
  meter_.count_poll(worked, last_poll_);
  if (!worked) return 0;
  const Nanos took = elapsed(began, last_poll_);
  stats_->polls.record(context.stats.executed.get() - executed, took);
  return std::max<Nanos>(took, 1);
}

void Poller::rest(Nanos at_most) {
  const Nanos until_due = elapsed(last_poll_, list_.next_poll(last_poll_));
  if (!list_.is_parked() && (elapsed(last_work_, last_poll_) < spin_ || until_due < spin_)) return;
  // One more poll comes between arming and sleeping.
  if (!std::exchange(armed_, true)) {
    io_->doorbell().arm();
    return;
  }
  meter_.book();
  io_->doorbell().sleep(std::min(until_due, at_most));
  armed_ = false;
  meter_.resume(last_poll_ = io_->own_time());
  // A thread that was woken to help spins until it has been given a core.
  if (list_.cores().empty()) last_work_ = last_poll_;
}

}  // namespace flowshift
