#pragma once

#include "flowshift/v1/telemetry.pb.h"
#include "workers/engine/shared_state.h"
#include "workers/host/host.h"

namespace flowshift {

// Adds up the cores' counters and histograms. Exact once the cores have halted.
void add_up(const SharedState& shared_state, const InputStatus& input, v1::Totals& totals);

// Whether the input has ended, and every packet of it has left or been dropped.
bool is_drained(const SharedState& shared_state, const InputStatus& input);

}  // namespace flowshift
