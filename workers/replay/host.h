#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "workers/host/host.h"
#include "workers/replay/files.h"
#include "workers/replay/port.h"
#include "workers/sched/thread_group.h"

namespace flowshift {

// Runs the engine on real threads, with capture files for a port.
class ReplayHost final : public Host {
 public:
  // Throws TraceError for a file that cannot be used.
  ReplayHost(const ReplayOptions& options, std::unique_ptr<FrameStore> frames,
             ThreadGroup& thread_group);

  std::size_t queue_count() const override { return 1; }
  std::vector<Io*> prepare(Config& config) override;
  void start(Engine& engine) override;
  void stop_input() override { port_->stop_input(); }
  void halt() override;

  InputStatus input() override;
  Nanos now() const override { return CycleClock::calibrated().now(); }
  double cycles_per_ns() const override { return CycleClock::calibrated().cycles_per_ns(); }

 private:
  bool paced_;
  Metadata metadata_;
  ReplayFiles files_;
  std::unique_ptr<FrameStore> frames_;
  ThreadGroup* thread_group_;
  ReplayClock clock_;
  std::unique_ptr<ReplayPort> port_;
  InputStatus final_status_;
  std::vector<std::unique_ptr<ThreadIo>> ios_;
  Engine* engine_ = nullptr;
};

}  // namespace flowshift
