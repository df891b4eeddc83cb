#include "workers/live/dpdk/eal.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace flowshift {

namespace {

std::vector<std::string> arguments_for(std::size_t memory_mib, const Eal::Devices& devices) {
  // A driver's log is often the only clue to why its device did not start.
  const bool has_devices = !devices.pci.empty() || !devices.virtual_devices.empty();
  std::vector<std::string> arguments{"flowshift-worker", "--no-telemetry",
                                     has_devices ? "--log-level=*:error" : "--log-level=*:critical",
                                     fmt::format("--lcores=0@{}", sched_getcpu())};
  if (devices.pci.empty()) {
    arguments.insert(arguments.end(),
                     {"--no-pci", "--no-huge", "--no-shconf", fmt::format("-m{}", memory_mib)});
  } else {
    arguments.emplace_back("--in-memory");
  }
  for (const std::string& device : devices.pci) arguments.push_back("--allow=" + device);
  for (const std::string& device : devices.virtual_devices) arguments.push_back("--vdev=" + device);
  return arguments;
}

}  // namespace

Eal::Eal(std::size_t memory_mib, const Devices& devices) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof(cpus), &cpus);
  std::vector<std::string> arguments = arguments_for(memory_mib, devices);
  std::vector<char*> argv;
  argv.reserve(arguments.size());
  for (std::string& argument : arguments) argv.push_back(argument.data());
  if (rte_eal_init(static_cast<int>(argv.size()), argv.data()) < 0) {
    throw std::runtime_error(fmt::format("cannot start DPDK: {}", rte_strerror(rte_errno)));
  }
  // DPDK pins the calling thread, and every later thread would inherit that one CPU.
  sched_setaffinity(0, sizeof(cpus), &cpus);
}

Eal::~Eal() { rte_eal_cleanup(); }

}  // namespace flowshift
