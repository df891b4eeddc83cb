// Which CPUs a worker's threads run on.
#pragma once

#include <filesystem>
#include <vector>

#include "workers/nf/scheduling_config.h"

namespace flowshift {

// The `allowed` CPUs, in the order in which threads should take them:
//   kAny       None, which leaves it to the kernel.
//   kCores     One hyper-thread of each physical core, node by node, and then their siblings.
//   kSiblings  All hyper-threads of a core before the next core.
//   kNodes     A physical core of each NUMA node in turn, and then their siblings.
// Where sysfs is missing or makes no sense, a CPU is a core of its own, or on node 0.
std::vector<unsigned> cpus_in_order(CpuPlacement placement, const std::vector<unsigned>& allowed,
                                    const std::filesystem::path& sysfs = "/sys");

// The process's affinity, which is its main thread's, in rising order. Throws std::system_error.
std::vector<unsigned> allowed_cpus();

// The CPU that each of so many threads is pinned to, or none under kAny. Throws std::system_error.
std::vector<unsigned> cpus_of(std::size_t threads, CpuPlacement placement);

// Throws std::system_error.
void pin_this_thread(unsigned cpu);

}  // namespace flowshift
