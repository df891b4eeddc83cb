#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

#include "workers/net/headers.h"
#include "workers/nf/config.h"

namespace flowshift {

// The TCP and UDP ports of the priority class, by which a port can give its packets a queue of
// their own. A packet counts if either of its ports does, so that replies count too.
class PriorityPorts {
 public:
  static constexpr std::size_t kPorts = 65'536;

  // Nothing unless the class is served first, and its filter reads only protocols and a few ports.
  static std::optional<PriorityPorts> of(const Config& config);

  bool contains(std::uint16_t port) const { return ports_[port]; }
  bool contains(Ports ports) const {
    return contains(ports.source.value()) || contains(ports.destination.value());
  }

 private:
  std::bitset<kPorts> ports_;
};

}  // namespace flowshift
