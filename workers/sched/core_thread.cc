#include "workers/sched/core_thread.h"

#include <fmt/core.h>
#include <pthread.h>

#include "workers/sched/topology.h"

namespace flowshift {

CoreThread::CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu,
                       std::optional<unsigned> cpu)
    : io_(&io), thread_([&engine, id, &io, shares_cpu, cpu](const std::stop_token& stop) {
        if (cpu) pin_this_thread(*cpu);
        io.enter_thread();
        Poller poller(engine, id, io, shares_cpu);
        while (!stop.stop_requested()) {
          if (!poller.poll()) poller.rest();
        }
        poller.book();
      }) {
  pthread_setname_np(thread_.native_handle(), fmt::format("core-{}", id).c_str());
}

CoreThread::~CoreThread() {
  thread_.request_stop();
  io_->wake();
}

void OwnThreads::start(Engine& engine, std::span<ThreadIo* const> ios) {
  // Only once, since packets wait while a change of chains starts the threads again.
  if (cpus_.empty())
    cpus_ = cpus_in_order(engine.shared_state().config.scheduling.placement, allowed_cpus());
  if (scheduled_.emplace(engine, ios).start(cpus_)) return;
  scheduled_.reset();
  for (const CoreId core : core_ids(ios.size())) {
    const auto cpu = cpus_.empty() ? std::nullopt : std::optional(cpus_[core % cpus_.size()]);
    threads_.emplace_back(engine, core, *ios[core], must_share_cpus(ios.size()), cpu);
  }
}

}  // namespace flowshift
