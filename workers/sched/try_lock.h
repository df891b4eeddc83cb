#pragma once

#include <atomic>

namespace flowshift {

// An ownership flag that nobody waits for: a thread that finds it taken does something else.
// Sequentially consistent, so that a holder that looks for work after its release sees all that was
// left by those that it turned away.
class TryLock {
 public:
  bool try_take() { return !is_taken() && !is_taken_.exchange(true); }
  void release() { is_taken_.store(false); }
  bool is_taken() const { return is_taken_.load(); }

 private:
  std::atomic<bool> is_taken_{false};
};

}  // namespace flowshift
