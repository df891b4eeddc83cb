#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workers/agent/host.h"
#include "workers/base/random.h"
#include "workers/replay/traffic.h"
#include "workers/sim/model.h"
#include "workers/sim/nic.h"

namespace flowshift {

// A host whose cores take turns on the calling thread, in virtual time. Each core has a clock of
// its own, which its work advances, and the core that is furthest behind polls next. The same
// traffic, model and Config::seed give the same run.
class Simulator final : public Host {
 public:
  Simulator(MachineModel model, std::shared_ptr<Traffic> traffic);
  ~Simulator() override;

  std::vector<Io*> prepare(Config& config) override;
  std::size_t queue_count() const override { return nic_->queue_count(); }
  Reta* reta() override { return nic_->reta(); }
  SmartNic* smart_nic() override { return nic_->smart_nic(); }
  void start(Engine& engine) override;
  void stop_input() override { nic_->stop(); }
  void halt() override;

  InputStatus input() override;
  Nanos now() const override { return now_; }
  double cycles_per_ns() const override { return 1; }

  bool is_simulated() const override { return true; }
  void run_for(Nanos duration) override;
  Nanos controller_delay() const override { return model_.controller_delay; }

 private:
  class VirtualCore;

  void price_functions(Config& config);
  bool take_turn(Nanos until);
  void interleave();

  MachineModel model_;
  std::shared_ptr<Traffic> traffic_;
  Nanos now_ = 0;
  Random random_;
  Engine* engine_ = nullptr;
  std::unique_ptr<SimulatedNic> nic_;
  std::vector<std::unique_ptr<VirtualCore>> cores_;
  std::vector<Nanos> next_polls_;      // By core; kNever while it is polling.
  std::vector<VirtualCore*> readers_;  // By queue: the core that last looked at it.
  Costs::Lookup lookup_cost_{};
  VirtualCore* running_ = nullptr;
  std::vector<std::string> warnings_;
  std::optional<Failure> failure_;
};

}  // namespace flowshift
