#pragma once

#include <cstddef>
#include <thread>

#include "workers/engine/engine.h"
#include "workers/threads/thread_io.h"

namespace flowshift {

// The CPUs that this process may run on.
std::size_t usable_cpus();

// Polls one core until destroyed. Without work it spins briefly, and then sleeps.
class CoreThread {
 public:
  // `shares_cpu`: there are more busy threads than CPUs, so spinning would only delay the others.
  CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu);
  CoreThread(const CoreThread&) = delete;
  CoreThread& operator=(const CoreThread&) = delete;
  ~CoreThread();

 private:
  void run(const std::stop_token& stop);

  Core* core_;
  Counter* busy_ns_;
  ThreadIo* io_;
  Nanos spin_;
  std::jthread thread_;
};

}  // namespace flowshift
