#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "workers/sched/scheduler.h"
#include "workers/sched/thread_io.h"

namespace flowshift {

// By how much this machine's short sleeps overrun: the median of a few, on a thread of their own.
Nanos measure_timer_lateness();

// Real threads that take turns as a scheduler says, from start() until destroyed.
class ScheduledThreads final : public Threads {
 public:
  ScheduledThreads(Engine& engine, std::span<ThreadIo* const> ios);
  ScheduledThreads(const ScheduledThreads&) = delete;
  ScheduledThreads& operator=(const ScheduledThreads&) = delete;
  ~ScheduledThreads() override;

  // False if the configuration needs no scheduler. The threads take `cpus` in turn, if any.
  bool start(const std::vector<unsigned>& cpus);

  Nanos now() override { return clock_.now(); }
  void wake(ThreadId thread) override;
  Nanos timer_lateness() override { return measure_timer_lateness(); }
  void end_poll(CoreId core) override { ios_[core]->end_poll(); }

 private:
  struct SleepSlot {
    Doorbell doorbell;
    std::atomic<bool> is_woken{false};
  };

  void run(ThreadId thread, const std::stop_token& stop);
  void rest(SleepSlot& slot, const Turn& turn, const std::stop_token& stop);

  Engine* engine_;
  std::vector<ThreadIo*> ios_;
  CycleClock clock_ = CycleClock::calibrated();
  std::vector<SleepSlot> sleep_slots_;
  Nanos spin_;
  std::unique_ptr<Scheduler> scheduler_;
  std::vector<std::jthread> threads_;
};

}  // namespace flowshift
