#pragma once

#include "workers/state/flow_importer.h"

namespace flowshift {

// Gives the flows and counts of an engine to one of the same size with other chains. Neither is
// running or has a packet inside. State that finds no successor is closed.
Inheritance succeed(SharedState& former, LogWriter& former_logs, SharedState& next,
                    LogWriter& next_logs);

}  // namespace flowshift
