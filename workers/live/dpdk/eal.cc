#include "workers/live/dpdk/eal.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace flowshift {

namespace {

namespace fs = std::filesystem;

std::int64_t number_in(const fs::path& file) {
  std::int64_t number = -1;
  std::ifstream(file) >> number;
  return number;
}

bool has_free_hugepages(const fs::path& node) {
  std::error_code absent;
  return std::ranges::any_of(
      fs::directory_iterator(node / "hugepages", absent),
      [](const fs::path& pool) { return number_in(pool / "free_hugepages") > 0; });
}

// One that this process may use.
std::optional<int> cpu_of(const fs::path& node) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::optional<int> any;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!fs::exists(node / fmt::format("cpu{}", cpu))) continue;
    if (CPU_ISSET(cpu, &allowed)) return cpu;
    any = cpu;
  }
  return any;
}

// DPDK puts its tables on the NUMA node of its main lcore, and aborts if that has no hugepages.
int main_lcore_for(const std::string& pci_device) {
  const fs::path nodes = "/sys/devices/system/node";
  if (!fs::exists(nodes)) return sched_getcpu();
  const fs::path device = "/sys/bus/pci/devices/" + pci_device.substr(0, pci_device.find(','));
  std::vector<fs::path> choices{nodes / fmt::format("node{}", number_in(device / "numa_node"))};
  choices.insert(choices.end(), fs::directory_iterator(nodes), {});
  for (const fs::path& node : choices) {
    if (const auto cpu = has_free_hugepages(node) ? cpu_of(node) : std::nullopt) return *cpu;
  }
  throw std::runtime_error("there are no free hugepages; `flowshift prepare` reserves them");
}

std::vector<std::string> arguments_for(std::size_t memory_mib, const Eal::Devices& devices) {
  // A driver's log is often the only clue to why its device did not start.
  const bool has_devices = !devices.pci.empty() || !devices.virtual_devices.empty();
  const int main_lcore = devices.pci.empty() ? sched_getcpu() : main_lcore_for(devices.pci.front());
  std::vector<std::string> arguments{"flowshift-worker", "--no-telemetry",
                                     has_devices ? "--log-level=*:error" : "--log-level=*:critical",
                                     fmt::format("--lcores=0@{}", main_lcore)};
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
