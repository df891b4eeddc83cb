#pragma once

#include <algorithm>
#include <utility>

#include "workers/base/counter.h"
#include "workers/sched/cycle_clock.h"

namespace flowshift {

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

  // Call it after a sleep, so that the sleep does not count as load.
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

}  // namespace flowshift
