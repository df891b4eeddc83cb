#pragma once

#include <deque>
#include <optional>
#include <thread>

#include "workers/sched/poller.h"
#include "workers/sched/scheduled_threads.h"
#include "workers/sched/thread_group.h"

namespace flowshift {

// A core's own thread, until destroyed. Without work it spins briefly, and then sleeps.
class CoreThread {
 public:
  CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu,
             std::optional<unsigned> cpu = {});
  CoreThread(const CoreThread&) = delete;
  CoreThread& operator=(const CoreThread&) = delete;
  ~CoreThread();

 private:
  ThreadIo* io_;
  std::jthread thread_;
};

// The worker's own threads: one for each core, or those of the configuration's scheduler.
class OwnThreads final : public ThreadGroup {
 public:
  // With `cpus`, the threads take those in turn, whatever the configuration's placement.
  explicit OwnThreads(std::vector<unsigned> cpus = {}) : cpus_(std::move(cpus)) {}

  void start(Engine& engine, std::span<ThreadIo* const> ios) override;
  void halt() override {
    scheduled_.reset();
    threads_.clear();
  }

 private:
  std::vector<unsigned> cpus_;
  std::deque<CoreThread> threads_;
  std::optional<ScheduledThreads> scheduled_;
};

}  // namespace flowshift
