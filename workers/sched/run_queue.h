#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "workers/sched/scheduler.h"

namespace flowshift {

// Where tasks that have work are posted, each in its *home* queue, until a thread takes one. A task
// is parked, posted or taken, and taking it off the run queue is what makes a thread its only
// holder.
class RunQueue {
 public:
  RunQueue(Engine& engine, Threads& threads, std::size_t homes,
           const std::function<std::size_t(CoreId task)>& home_of);

  std::size_t home_of(CoreId task) const { return slots_[task].home; }

  // The task has new work. True if that posted it.
  bool ring(CoreId task);
  // The one that has waited longest, after a head start for priority and for the caller's `own`.
  std::optional<CoreId> take(std::size_t home, Nanos now, CoreSet own = {});

  // For a task's holder. It no longer holds the task once this returns true, or once it has called
  // park().
  bool repost_if_busy(CoreId task);
  // True if work came while it was held, so that it has been posted instead.
  bool park(CoreId task);

  // Since when a task of that home has waited; kNever if none does. It may lie in the future.
  Nanos oldest(std::size_t home) const;
  std::size_t waiting_since(std::size_t home, Nanos time) const;
  Nanos since(CoreId task) const { return since_[task].load(std::memory_order_relaxed); }

 private:
  enum class State : std::uint8_t { kParked, kTaken, kRung };

  struct alignas(kCacheLine) Slot {
    std::atomic<State> state{State::kParked};
    std::size_t home = 0;
  };

  struct alignas(kCacheLine) Home {
    std::atomic<std::uint64_t> posted{0};
  };

  void post(CoreId task, Nanos since);

  Engine* engine_;
  Threads* threads_;
  CoreSet priority_;
  std::vector<Home> homes_;
  std::array<Slot, kMaxCores> slots_;
  std::array<std::atomic<Nanos>, kMaxCores> since_{};  // Together, as each search reads many.
};

}  // namespace flowshift
