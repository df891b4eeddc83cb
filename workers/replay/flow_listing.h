#pragma once

#include <ostream>

#include "workers/engine/shared_state.h"

namespace flowshift {

// Writes one line of JSON for each flow in the tables. The cores must have halted.
void list_flows(const SharedState& shared_state, std::ostream& out);

}  // namespace flowshift
