#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "workers/sched/core_allocator.h"
#include "workers/sched/run_queue.h"
#include "workers/sched/rx_poller.h"
#include "workers/sched/sleepers.h"

namespace flowshift {

// Microsecond core allocation, after Gupta's Hermes. The first dispatcher also runs the
// CoreAllocator. Every other thread runs one chain's tasks while it is lent to that chain, and is
// off its CPU otherwise. A loan changes only between two polls of a task, so no packet is
// overtaken.
//
// The variants differ in who parks a task that has run dry. Under `indirect` its thread does. Under
// `semi_direct` the thread sends the core allocator a note. Under `priority` it sends one after
// every task, and waits until it has been read.
class Hermes final : public Scheduler {
 public:
  Hermes(Engine& engine, Threads& threads);

  Turn turn(ThreadId thread) override {
    return thread < pollers_.size() ? dispatch(thread) : run_tasks(thread);
  }
  void notify(CoreId core) override;

 private:
  struct Note {
    CoreId task;
    bool parks;
  };

  struct alignas(kCacheLine) Worker {
    Ring<Note> notes{2 * kMaxCores};
    std::atomic<std::uint64_t> own{0};  // The tasks that it was the last to run.
    ChainId chain = CoreAllocator::kNobody;
    std::optional<CoreId> task;
    Nanos booked_until = 0;
    Nanos idle_since = kNever;
  };

  Turn dispatch(ThreadId thread);
  bool read_notes();
  void announce(CoreId task);

  Turn run_tasks(ThreadId thread);
  void put_back(Worker& worker, CoreId task);
  void follow_loan(ThreadId thread, Nanos now);
  void adopt(ThreadId thread, CoreId task);
  Turn linger(ThreadId thread, Nanos now);

  Engine* engine_;
  Threads* threads_;
  const SchedulingConfig* settings_;
  RunQueue run_queue_;
  CoreAllocator core_allocator_;
  std::vector<RxPoller> pollers_;
  std::vector<Worker> workers_;                     // By thread. The dispatchers' stay unused.
  std::vector<Sleepers> lingering_;                 // By chain.
  std::array<ThreadId, kMaxCores> last_runners_{};  // By task, for its holder.
};

}  // namespace flowshift
