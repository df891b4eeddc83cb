#include "workers/live/drivers.h"

#include <array>
#include <bit>

#include "workers/live/dpdk/driver.h"
#include "workers/live/kernel/driver.h"
#include "workers/live/mixed_driver.h"
#include "workers/live/pipe/driver.h"
#include "workers/live/xdp/driver.h"

namespace flowshift {
namespace {

constexpr std::size_t kInKernel = 0;
constexpr std::size_t kInDpdk = 1;
constexpr std::size_t kInPipes = 2;
constexpr std::size_t kInXdp = 3;
constexpr std::size_t kFamilies = 4;

std::size_t family_of(const PortConfig& port) {
  if (port.type == "af_packet" || port.type == "tap") return kInKernel;
  if (port.type == "af_xdp") return kInXdp;
  if (port.type == "pci" || port.type == "vdev" || port.type == "memif") return kInDpdk;
  if (port.type == "pipe") return kInPipes;
  throw PortError(port, "there is no port type " + port.type);
}

std::unique_ptr<Driver> make_driver(std::size_t family, const std::vector<PortConfig>& ports,
                                    const ArenaConfig& arena) {
  if (family == kInDpdk) return dpdk_driver(ports);
  if (family == kInXdp) return xdp_driver(ports);
  return family == kInKernel ? kernel_driver(ports, arena) : pipe_driver(ports, arena);
}

}  // namespace

std::unique_ptr<Driver> driver_for(const std::vector<PortConfig>& ports, const ArenaConfig& arena) {
  if (ports.size() > kMaxPorts) {
    throw PortError(ports[kMaxPorts],
                    "a worker can have at most " + std::to_string(kMaxPorts) + " ports");
  }
  std::array<std::vector<PortConfig>, kFamilies> members;
  for (const PortConfig& port : ports) {
    if (!std::has_single_bit(port.queue_size) || port.queue_size < 64 || port.queue_size > 32'768) {
      throw PortError(port, "queue_size must be a power of two from 64 to 32768");
    }
    members[family_of(port)].push_back(port);
  }
  for (std::size_t family = 0; family < members.size(); ++family) {
    if (members[family].size() == ports.size()) return make_driver(family, ports, arena);
  }

  ArenaConfig share = arena;
  if (!members[kInKernel].empty() && !members[kInPipes].empty()) share.bytes /= 2;
  std::vector<std::unique_ptr<Driver>> drivers;
  std::vector<std::size_t> owners(ports.size());
  for (std::size_t family = 0; family < members.size(); ++family) {
    if (members[family].empty()) continue;
    for (std::size_t port = 0; port < ports.size(); ++port) {
      if (family_of(ports[port]) == family) owners[port] = drivers.size();
    }
    drivers.push_back(make_driver(family, members[family], share));
  }
  const auto mix = [&](std::size_t reported_family, const char* kinds) {
    return std::make_unique<MixedDriver>(std::move(drivers), std::move(owners),
                                         members[reported_family].front(), kinds);
  };
  if (!members[kInPipes].empty()) return mix(kInPipes, "pipe ports and ports of other types");
  if (!members[kInXdp].empty()) return mix(kInXdp, "af_xdp ports and ports of other types");
  return mix(kInDpdk, "DPDK ports and kernel ports");
}

}  // namespace flowshift
