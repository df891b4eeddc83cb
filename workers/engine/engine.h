#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "workers/engine/core.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// The data plane. It has no threads, clock or ports of its own: a host gives each core an Io and
// polls it, and an Agent moves work between the cores.
class Engine {
 public:
  // See SharedState. Throws ConfigError.
  Engine(Config config, const std::vector<Io*>& ios, const Placement& placement,
         const StoreOffer& offer = {})
      : shared_state_(std::move(config), ios, placement, offer) {
    for (const CoreId id : core_ids(shared_state_.config.cores)) {
      cores_.push_back(std::make_unique<Core>(shared_state_, id, placement));
    }
  }

  Core& core(CoreId id) { return *cores_[id]; }
  SharedState& shared_state() { return shared_state_; }
  const SharedState& shared_state() const { return shared_state_; }

 private:
  SharedState shared_state_;
  std::vector<std::unique_ptr<Core>> cores_;
};

}  // namespace flowshift
