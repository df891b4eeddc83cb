#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "workers/sched/rx_poller.h"
#include "workers/sched/scheduler.h"
#include "workers/sched/sleepers.h"

namespace flowshift {

// A fixed set of threads that share work. Each has a *home*, where it looks for work and where it
// rests. The first homes are the planned cores', and their threads poll that core between two
// pieces of work. Dispatchers only poll, and their workers never do.
class ThreadPool : public Scheduler {
 public:
  Turn turn(ThreadId thread) final;
  void notify(CoreId core) final;

 protected:
  ThreadPool(Engine& engine, Threads& threads);

  // Takes a piece of work, and calls pass_on() before it does it. Nothing if there is none.
  virtual std::optional<Turn> work(ThreadId thread) = 0;
  // Lets go of what work() took, if anything.
  virtual void finish(ThreadId thread) = 0;
  // When work() could next find some, unless more is announced.
  virtual Nanos next_work(ThreadId thread) const = 0;
  // A task has new work. Returns the home whose threads should hear of it, if they have not yet.
  virtual std::optional<std::size_t> announce(CoreId task) = 0;

  // The thread is about to be busy, so this wakes another for the work that is left.
  void pass_on(ThreadId thread);
  void wake_at(std::size_t home) { sleepers_[home].wake_one(*threads_); }

  Engine& engine() const { return *engine_; }
  Threads& threads() const { return *threads_; }
  std::size_t home_count() const { return sleepers_.size(); }
  std::size_t home_of(ThreadId thread) const { return members_[thread].home; }
  bool steals(ThreadId thread) const { return steals_ && home_of(thread) >= first_working_home_; }

 private:
  struct alignas(kCacheLine) Member {
    std::size_t home = 0;
    bool is_polling = false;
  };

  RxPoller* poller_of(std::size_t home) {
    return home < pollers_.size() ? &pollers_[home] : nullptr;
  }
  void wake_at_or_elsewhere(std::size_t home);

  Engine* engine_;
  Threads* threads_;
  bool steals_;
  std::size_t first_working_home_;
  std::vector<RxPoller> pollers_;
  std::vector<Member> members_;
  std::vector<Sleepers> sleepers_;  // By home.
};

}  // namespace flowshift
