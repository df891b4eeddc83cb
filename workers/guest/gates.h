#pragma once

#include <memory>

#include "workers/guest/roster.h"
#include "workers/live/port.h"

namespace flowshift::guest {

// The program's gates, as the two ports of a live host.
std::unique_ptr<Driver> gate_driver(Roster& roster);

}  // namespace flowshift::guest
