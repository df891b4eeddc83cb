#include "workers/threads/core_thread.h"

#include <fmt/core.h>
#include <pthread.h>

namespace flowshift {

CoreThread::CoreThread(Engine& engine, CoreId id, ThreadIo& io, bool shares_cpu)
    : io_(&io), thread_([&engine, id, &io, shares_cpu](const std::stop_token& stop) {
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

void ThreadCrew::start(Engine& engine, std::span<ThreadIo* const> ios) {
  for (const CoreId core : core_ids(ios.size())) {
    threads_.emplace_back(engine, core, *ios[core], must_share_cpus(ios.size()));
  }
}

}  // namespace flowshift
