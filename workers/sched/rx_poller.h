#pragma once

#include <atomic>

#include "workers/sched/booking.h"
#include "workers/sched/try_lock.h"

namespace flowshift {

// A planned core that has tasks, as its threads see it: where packets are received and looked up.
class alignas(kCacheLine) RxPoller {
 public:
  TryLock lock;

  // For its holder.
  bool poll(CoreId core, Engine& engine, Threads& threads) {
    due_.exchange(kNever);
    const bool worked = poll_core(core, engine, threads);
    Nanos unrung = kNever;
    due_.compare_exchange_strong(unrung, worked ? 0 : engine.core(core).next_poll());
    return worked;
  }

  // For any thread.
  void ring() { due_.exchange(0); }
  Nanos due() const { return due_.load(); }

 private:
  std::atomic<Nanos> due_{0};
};

}  // namespace flowshift
