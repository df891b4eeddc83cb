#include "workers/standalone/eal.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace flowshift {

Eal::Eal(std::size_t memory_mib) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof(cpus), &cpus);
  std::vector<std::string> arguments{"flowshift-worker",
                                     "--no-pci",
                                     "--no-huge",
                                     "--no-shconf",
                                     "--no-telemetry",
                                     "--log-level=*:critical",
                                     fmt::format("--lcores=0@{}", sched_getcpu()),
                                     fmt::format("-m{}", memory_mib)};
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
