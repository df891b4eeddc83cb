#pragma once

#include "workers/engine/owner.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// Looks through one segment of a table for a FlowScan that names this core.
void answer_flow_scan(SharedState& shared_state, CoreId self, const Owner& owner);

}  // namespace flowshift
