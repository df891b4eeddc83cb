#pragma once

#include <utility>
#include <vector>

#include "flowshift/v1/config.pb.h"
#include "flowshift/v1/plan.pb.h"
#include "workers/engine/engine.h"
#include "workers/logs/log_writer.h"
#include "workers/state/adjustments.h"

namespace flowshift {

struct EngineSpec {
  v1::Config message;
  Config config;
  std::vector<Io*> ios;
  v1::Plan plan;
  Placement placement;
};

// All that a change of chains replaces.
struct EngineInstance {
  // Throws ConfigError.
  explicit EngineInstance(EngineSpec its_spec, const StoreOffer& offer = {})
      : spec(std::move(its_spec)),
        engine(spec.config, spec.ios, spec.placement, offer),
        logs(engine.shared_state(), spec.message.discard_logs()) {}

  EngineSpec spec;
  Engine engine;
  LogWriter logs;
  Adjustments adjustments;
};

}  // namespace flowshift
