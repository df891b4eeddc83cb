#include "workers/threads/core_thread.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

constexpr Nanos kSpinAlone = 200 * kMicrosecond;
constexpr Nanos kSpinShared = 2 * kMicrosecond;

// Books the thread's CPU time on polls that found work. The cycle counter runs on while another
// thread has the CPU, and the kernel's clock is too slow to read at each poll. So polls are timed
// with the first, and each stretch of them is capped by the second.
class BusyMeter {
 public:
  BusyMeter(Counter& total, Nanos now) : total_(&total) { resume(now); }

  void count_poll(bool worked, Nanos now) {
    const Nanos took = elapsed(std::exchange(last_poll_, now), now);
    if (worked) {
      busy_ += took;
    } else {
      idle_ += std::min(took, kLongestEmptyPoll);
    }
    if (busy_ + idle_ >= kStretch) {
      book();
      last_poll_ = now;
    }
  }

  void book() {
    const Nanos cpu_now = thread_cpu_time();
    const Nanos on_cpu = cpu_now - std::exchange(cpu_before_, cpu_now);
    total_->add(std::min(busy_, elapsed(idle_, on_cpu)));
    busy_ = idle_ = 0;
  }

  // After a sleep, whose cost is nobody's load.
  void resume(Nanos now) {
    cpu_before_ = thread_cpu_time();
    last_poll_ = now;
  }

 private:
  static constexpr Nanos kStretch = 500 * kMicrosecond;
  static constexpr Nanos kLongestEmptyPoll = 5 * kMicrosecond;

  Counter* total_;
  Nanos cpu_before_ = 0;
  Nanos last_poll_ = 0;
  Nanos busy_ = 0;
  Nanos idle_ = 0;
};

}  // namespace

std::size_t usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

CoreThread::CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu)
    : core_(&engine.core(id)),
      busy_ns_(&engine.fabric().station(id).stats.busy_ns),
      io_(&io),
      spin_(shares_cpu ? kSpinShared : kSpinAlone),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  pthread_setname_np(thread_.native_handle(), fmt::format("core-{}", id).c_str());
}

CoreThread::~CoreThread() {
  thread_.request_stop();
  io_->wake();
}

void CoreThread::run(const std::stop_token& stop) {
  prctl(PR_SET_TIMERSLACK, 1);  // The default adds 50 microseconds to every timed sleep.
  io_->enter_thread();
  Doorbell& doorbell = io_->doorbell();
  Nanos last_work = io_->now();
  BusyMeter meter(*busy_ns_, last_work);
  bool armed = false;
  while (!stop.stop_requested()) {
    const bool worked = core_->poll();
    const Nanos now = io_->now();
    meter.count_poll(worked, now);
    if (worked) {
      last_work = now;
      if (std::exchange(armed, false)) doorbell.disarm();
    } else if (const Nanos rest = elapsed(now, core_->next_poll());
               elapsed(last_work, now) < spin_ || rest < spin_) {
      continue;
    } else if (!std::exchange(armed, true)) {
      doorbell.arm();
    } else {
      meter.book();
      doorbell.sleep(rest);
      armed = false;
      meter.resume(io_->now());
    }
  }
  meter.book();
}

}  // namespace flowshift
