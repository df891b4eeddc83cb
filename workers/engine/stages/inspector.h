#pragma once

#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/owner.h"

namespace flowshift {

// Looks through one segment of a table for a FlowScan that names this core.
void answer_flow_scan(SharedState& shared_state, CoreId self, const Owner& owner);

}  // namespace flowshift
