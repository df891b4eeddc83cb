// Has an engine go on counting where its predecessor stopped.
#pragma once

#include "workers/engine/shared_state.h"
#include "workers/state/chain_map.h"

namespace flowshift {

// Once, while neither runs.
void carry_core_counts(const SharedState& former, SharedState& next, const ChainMap& chain_map);
// Carries the functions' counters and the drop reasons. Either engine may be running, and a later
// call replaces what an earlier one carried.
void carry_named_counts(const SharedState& former, SharedState& next, const ChainMap& chain_map);

}  // namespace flowshift
