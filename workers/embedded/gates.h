#pragma once

#include <memory>

#include "workers/embedded/core_registry.h"
#include "workers/live/port.h"

namespace flowshift::embedded {

// The program's gates, as the two ports of a live host.
std::unique_ptr<Driver> gate_driver(CoreRegistry& core_registry);

}  // namespace flowshift::embedded
