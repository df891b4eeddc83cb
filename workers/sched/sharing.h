#pragma once

#include <optional>
#include <vector>

#include "workers/sched/run_queue.h"
#include "workers/sched/thread_pool.h"

namespace flowshift {

// Threads that take whole tasks, the one that has waited longest first, and so keep each flow's
// order. With one home for many threads that is a central queue, and with a home for each it is a
// queue per thread, from which idle ones may steal.
class Sharing final : public ThreadPool {
 public:
  Sharing(Engine& engine, Threads& threads);

 private:
  struct alignas(kCacheLine) ThreadState {
    std::optional<CoreId> task;
  };

  std::optional<Turn> work(ThreadId thread) override;
  void finish(ThreadId thread) override;
  Nanos next_work(ThreadId thread) const override;
  std::optional<std::size_t> announce(CoreId task) override;

  std::size_t home_for_task(CoreId task) const;
  void catch_up(CoreId task, Nanos began);

  RunQueue run_queue_;
  std::vector<ThreadState> thread_states_;  // By thread.
};

}  // namespace flowshift
