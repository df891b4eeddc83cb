#pragma once

#include <atomic>
#include <cstdint>

#include "workers/base/reservation.h"
#include "workers/base/time.h"

namespace flowshift {

// Lets one thread sleep without missing work. The sleeper calls arm(), looks for work once more,
// and then calls sleep() or disarm(). Others publish their work and then call ring(), which makes
// a system call only if the sleeper is armed.
class alignas(kCacheLine) Doorbell {
 public:
  void arm() {
    armed_.store(1, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  void disarm() { armed_.store(0, std::memory_order_relaxed); }
  void sleep(Nanos at_most);

  void ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (armed_.load(std::memory_order_relaxed) != 0) wake_sleeper();
  }

 private:
  void wake_sleeper();

  std::atomic<std::uint32_t> armed_{0};
};

}  // namespace flowshift
