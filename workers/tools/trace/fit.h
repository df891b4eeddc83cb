#pragma once

#include "workers/tools/trace/summary.h"
#include "workers/tools/trace/traffic_model.h"

namespace flowshift {

// A model of a trace's flows, frame sizes and load. It keeps no address, port or payload.
// Throws std::invalid_argument if the trace has no flow.
TrafficModel fit_model(const TraceSummary& summary);

}  // namespace flowshift
