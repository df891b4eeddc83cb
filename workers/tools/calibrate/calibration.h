#pragma once

#include "workers/sim/costs.h"

namespace flowshift {

// Measures this machine for the simulator, in a few seconds. It needs two idle CPUs, and throws
// std::runtime_error if the process has only one.
Costs calibrate();

}  // namespace flowshift
