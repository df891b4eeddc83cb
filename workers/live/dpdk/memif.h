#pragma once

#include <cstddef>
#include <string>

#include "workers/host/port_config.h"

namespace flowshift {

// A `memif` port's device, "SOCKET[,KEY=VALUE]...", in the terms of DPDK's driver.
struct Memif {
  // `number` tells it from the process's other memif ports. Throws PortError.
  Memif(const PortConfig& port, std::size_t number);

  std::string virtual_device;
  // The driver cannot tell how many rings the peer made, so this has to say.
  std::size_t queues = 1;
};

}  // namespace flowshift
