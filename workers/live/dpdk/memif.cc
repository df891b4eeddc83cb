#include "workers/live/dpdk/memif.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <sstream>

#include "workers/base/whole_number.h"
#include "workers/nf/types.h"

namespace flowshift {
namespace {

constexpr std::array<std::string_view, 4> kDriverKeys{"role", "id", "mac", "secret"};
constexpr int kLargestRingLog = 14;

std::size_t read_queue_count(const PortConfig& port, std::string_view digits) {
  const std::size_t count = parse_whole_number<std::size_t>(digits).value_or(0);
  if (count == 0 || count > kMaxCores) {
    throw PortError(port, fmt::format("queues must be from 1 to {}", kMaxCores));
  }
  return count;
}

}  // namespace

Memif::Memif(const PortConfig& port, std::size_t number) {
  std::istringstream parts(port.device);
  std::string socket;
  std::getline(parts, socket, ',');
  virtual_device =
      fmt::format("net_memif_port{},socket={},socket-abstract=no,rsize={}", number, socket,
                  std::min(std::countr_zero(port.queue_size), kLargestRingLog));
  if (constexpr std::size_t kUsualBuffer = 2048, kHeaders = 64; port.mtu + kHeaders > kUsualBuffer)
    virtual_device += fmt::format(",bsize={}", port.mtu + kHeaders);
  bool has_role = false;
  for (std::string part; std::getline(parts, part, ',');) {
    const std::string key = part.substr(0, part.find('='));
    has_role = has_role || key == "role";
    if (key == "queues" && key != part) {
      queues = read_queue_count(port, std::string_view(part).substr(key.size() + 1));
    } else if (std::ranges::count(kDriverKeys, key) != 0 && key != part) {
      virtual_device += "," + part;
    } else {
      throw PortError(
          port, fmt::format("'{}' is not a memif option; use role=, id=, queues=, mac= or secret=",
                            part));
    }
  }
  if (!has_role) virtual_device += ",role=server";
}

}  // namespace flowshift
