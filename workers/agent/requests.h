// Turns the API's messages into the engine's types, trusting nothing in them.
#pragma once

#include <cstddef>
#include <string>

#include "flowshift/v1/worker.pb.h"
#include "workers/engine/shared_state.h"
#include "workers/nf/config.h"

namespace flowshift {

// Fills in the defaults. Throws ConfigError.
Config config_from(const v1::Config& message);
v1::SmartNic message_of(const SmartNicConfig& settings);

// A function's arguments, or a change to them, at `path`. Throws ConfigError.
std::string json_from(const google::protobuf::Struct& message, const ConfigPath& path);

// Shards dealt over all cores in turn.
v1::Plan even_plan(const Config& config);

// Throws std::invalid_argument. complete_plan() checks the core.
v1::Plan amended(v1::Plan plan, const v1::MoveRequest& move);

// Fills in the lists that `plan` leaves to the worker. Throws std::invalid_argument.
Placement complete_plan(v1::Plan& plan, const Config& config, std::size_t queues);

}  // namespace flowshift
