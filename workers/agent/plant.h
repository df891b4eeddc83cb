#pragma once

#include <utility>
#include <vector>

#include "flowshift/v1/config.pb.h"
#include "flowshift/v1/plan.pb.h"
#include "workers/engine/engine.h"
#include "workers/logs/log_writer.h"
#include "workers/state/adjustments.h"

namespace flowshift {

struct Blueprint {
  v1::Config message;
  Config config;
  std::vector<Io*> ios;
  v1::Plan plan;
  Placement placement;
};

// All that a change of chains replaces.
struct Plant {
  // Throws ConfigError.
  explicit Plant(Blueprint its_blueprint)
      : blueprint(std::move(its_blueprint)),
        engine(blueprint.config, blueprint.ios, blueprint.placement),
        logs(engine.fabric(), blueprint.message.discard_logs()) {}

  Blueprint blueprint;
  Engine engine;
  LogWriter logs;
  Adjustments adjustments;
};

}  // namespace flowshift
