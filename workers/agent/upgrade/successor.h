// The new worker's side of an upgrade.
#pragma once

#include "workers/agent/agent.h"
#include "workers/agent/server_options.h"

namespace flowshift {

// Takes the running worker's flows, and starts `agent` on its ports. If it throws
// std::runtime_error, that worker goes on.
void succeed_running_worker(Agent& agent, const UpgradeOptions& options);

}  // namespace flowshift
