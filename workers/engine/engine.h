#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "workers/engine/core.h"
#include "workers/engine/fabric.h"

namespace flowshift {

// The data plane. It has no threads, clock or ports of its own: a host gives each core an Io and
// polls it, and an Agent moves work between the cores.
class Engine {
 public:
  // Throws ConfigError.
  Engine(Config config, const std::vector<Io*>& ios, const Placement& placement)
      : fabric_(std::move(config), ios, placement) {
    for (const CoreId id : core_ids(fabric_.config.cores)) {
      cores_.push_back(std::make_unique<Core>(fabric_, id, placement));
    }
  }

  Core& core(CoreId id) { return *cores_[id]; }
  Fabric& fabric() { return fabric_; }
  const Fabric& fabric() const { return fabric_; }

 private:
  Fabric fabric_;
  std::vector<std::unique_ptr<Core>> cores_;
};

}  // namespace flowshift
