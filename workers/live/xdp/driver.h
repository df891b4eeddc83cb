#pragma once

#include <memory>
#include <vector>

#include "workers/live/port.h"

namespace flowshift {

// For `af_xdp` ports. Throws PortError.
std::unique_ptr<Driver> xdp_driver(const std::vector<PortConfig>& ports);

}  // namespace flowshift
