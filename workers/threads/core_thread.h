#pragma once

#include <deque>
#include <thread>

#include "workers/threads/crew.h"
#include "workers/threads/poller.h"

namespace flowshift {

// Polls one core until destroyed. Without work it spins briefly, and then sleeps.
class CoreThread {
 public:
  CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu);
  CoreThread(const CoreThread&) = delete;
  CoreThread& operator=(const CoreThread&) = delete;
  ~CoreThread();

 private:
  ThreadIo* io_;
  std::jthread thread_;
};

// A thread for each core.
class ThreadCrew final : public Crew {
 public:
  void start(Engine& engine, std::span<ThreadIo* const> ios) override;
  void halt() override { threads_.clear(); }

 private:
  std::deque<CoreThread> threads_;
};

}  // namespace flowshift
