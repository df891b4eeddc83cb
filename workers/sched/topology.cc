#include "workers/sched/topology.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

#include "workers/base/whole_number.h"

namespace flowshift {
namespace {

// One cpu_set_t holds 1,024 CPUs, and the kernel may be built for 8,192.
using CpuMask = std::array<cpu_set_t, 8>;

// The lowest CPU of a list such as "0-1,8", if it is well formed and holds `member`.
std::optional<unsigned> lowest_in_list(std::string_view list, unsigned member) {
  unsigned lowest = member;
  bool is_listed = false;
  while (!list.empty()) {
    const std::string_view range = list.substr(0, list.find(','));
    list.remove_prefix(std::min(range.size() + 1, list.size()));
    const std::size_t dash = range.find('-');
    const auto first = parse_whole_number<unsigned>(range.substr(0, dash));
    const auto last = dash == std::string_view::npos
                          ? first
                          : parse_whole_number<unsigned>(range.substr(dash + 1));
    if (!first || !last) return std::nullopt;
    lowest = std::min(lowest, *first);
    is_listed = is_listed || (*first <= member && member <= *last);
  }
  return is_listed ? std::optional(lowest) : std::nullopt;
}

// A core goes by its lowest CPU, since `core_id` repeats between packages.
unsigned physical_core_of(unsigned cpu, const std::filesystem::path& folder) {
  // The second is the older name of the first.
  for (const char* name : {"core_cpus_list", "thread_siblings_list"}) {
    std::string list;
    std::ifstream(folder / "topology" / name) >> list;
    if (const auto lowest = lowest_in_list(list, cpu)) return *lowest;
  }
  return cpu;
}

unsigned numa_node_of(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("node")) continue;
    if (const auto node = parse_whole_number<unsigned>(std::string_view(name).substr(4)))
      return *node;
  }
  return 0;
}

// Places count only allowed CPUs, so a core's first thread is the first that may be used.
struct CpuPlace {
  unsigned node;
  unsigned core_in_node;
  unsigned thread_in_core;

  std::array<unsigned, 3> rank(CpuPlacement placement) const {
    if (placement == CpuPlacement::kSiblings) return {node, core_in_node, thread_in_core};
    if (placement == CpuPlacement::kNodes) return {thread_in_core, core_in_node, node};
    return {thread_in_core, node, core_in_node};
  }
};

}  // namespace

std::vector<unsigned> cpus_in_order(CpuPlacement placement, const std::vector<unsigned>& allowed,
                                    const std::filesystem::path& sysfs) {
  if (placement == CpuPlacement::kAny) return {};
  std::map<unsigned, unsigned> cores_in_node;
  std::map<unsigned, CpuPlace> next_in_core;
  std::map<std::array<unsigned, 3>, unsigned> ranked;
  for (const unsigned cpu : std::set(allowed.begin(), allowed.end())) {
    const auto folder = sysfs / "devices/system/cpu" / ("cpu" + std::to_string(cpu));
    const auto [core, is_new] = next_in_core.try_emplace(physical_core_of(cpu, folder));
    CpuPlace& place = core->second;
    if (is_new) {
      place.node = numa_node_of(folder);
      place.core_in_node = cores_in_node[place.node]++;
    }
    ranked[place.rank(placement)] = cpu;
    ++place.thread_in_core;
  }
  std::vector<unsigned> cpus;
  cpus.reserve(ranked.size());
  for (const auto& [rank, cpu] : ranked) cpus.push_back(cpu);
  return cpus;
}

std::vector<unsigned> allowed_cpus() {
  CpuMask mask{};
  if (sched_getaffinity(getpid(), sizeof(mask), mask.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read the CPU affinity");
  }
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < mask.size() * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<unsigned> cpus_of(std::size_t threads, CpuPlacement placement) {
  const std::vector<unsigned> order = cpus_in_order(placement, allowed_cpus());
  std::vector<unsigned> cpus(order.empty() ? 0 : threads);
  for (std::size_t i = 0; i < cpus.size(); ++i) cpus[i] = order[i % order.size()];
  return cpus;
}

void pin_this_thread(unsigned cpu) {
  CpuMask mask{};
  CPU_SET_S(cpu, sizeof(mask), mask.data());
  if (sched_setaffinity(0, sizeof(mask), mask.data()) != 0) {
    const int error = errno;
    throw std::system_error(error, std::generic_category(),
                            "cannot pin a thread to CPU " + std::to_string(cpu));
  }
}

}  // namespace flowshift
