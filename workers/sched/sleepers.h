#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "workers/sched/scheduler.h"

namespace flowshift {

constexpr std::uint64_t bit(unsigned number) { return std::uint64_t{1} << number; }

// Threads that rest until there is work of one sort. A thread enters, looks for work once more, and
// then rests. Others publish their work and then wake them.
class alignas(kCacheLine) Sleepers {
 public:
  // False if it was among them already, so that nothing has been announced since it last looked.
  bool enter(ThreadId thread) { return (resting_.fetch_or(bit(thread)) & bit(thread)) == 0; }
  void leave(ThreadId thread) {
    if ((resting_.load(std::memory_order_relaxed) & bit(thread)) != 0) resting_ &= ~bit(thread);
  }

  // The first by number, so that the last ones get long rests. False if none rests.
  bool wake_one(Threads& threads) {
    for (std::uint64_t resting = resting_.load(); resting != 0;) {
      if (!resting_.compare_exchange_weak(resting, resting & (resting - 1))) continue;
      threads.wake(static_cast<ThreadId>(std::countr_zero(resting)));
      return true;
    }
    return false;
  }

  // Unlike wake_one(), it orders whatever the caller wrote before.
  void wake_all(Threads& threads) {
    CoreSet(resting_.exchange(0)).for_each([&](ThreadId thread) { threads.wake(thread); });
  }

 private:
  std::atomic<std::uint64_t> resting_{0};
};

}  // namespace flowshift
