#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace flowshift {

// DPDK's run-time environment. One per process. Starting it throws std::runtime_error.
class Eal {
 public:
  // By DPDK's names for them, each perhaps followed by its driver's arguments.
  struct Devices {
    std::vector<std::string> pci;
    std::vector<std::string> virtual_devices;
  };

  // PCI devices need privileges, and use the machine's hugepages. Without them it needs neither,
  // and takes `memory_mib` of plain memory.
  explicit Eal(std::size_t memory_mib, const Devices& devices = {});
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;
  ~Eal();
};

}  // namespace flowshift
