#pragma once

#include <memory>
#include <vector>

#include "workers/live/port.h"
#include "workers/memory/arena_config.h"

namespace flowshift {

// Drives the kernel's network interfaces: af_packet and tap ports. Throws PortError.
std::unique_ptr<Driver> kernel_driver(const std::vector<PortConfig>& ports,
                                      const ArenaConfig& arena = {});

}  // namespace flowshift
