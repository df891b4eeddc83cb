#pragma once

#include <cstddef>

namespace flowshift {

// DPDK's run-time environment, with no devices, hugepages or privileges. One per process.
class Eal {
 public:
  // Throws std::runtime_error.
  explicit Eal(std::size_t memory_mib);
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;
  ~Eal();
};

}  // namespace flowshift
