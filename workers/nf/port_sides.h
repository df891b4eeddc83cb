#pragma once

#include <bitset>
#include <cstdint>
#include <vector>

#include "workers/net/address.h"
#include "workers/net/address_space.h"
#include "workers/nf/config.h"

namespace flowshift {

// Which live ports lead outside. With fewer than two ports, or in a replay, none is known to.
class PortSides {
 public:
  PortSides() = default;
  // `inside` has the inside prefixes of all chains.
  PortSides(const Config& config, const PrefixSet& inside);

  bool are_known() const { return ports_.size() >= 2; }
  bool is_wire() const { return are_known() && !ports_.front().is_routed; }
  bool is_outside(std::uint8_t port) const { return outside_[port % outside_.size()]; }

  // Whether an inside host cannot have sent a packet that came by `port` with this source.
  template <typename Address>
  bool rules_out(std::uint8_t port, const Address& source) const {
    return is_outside(port) && !ports_[port].networks.contains(source);
  }

 private:
  void choose_on_wires(const Config& config);
  void choose_by_routes(const PrefixSet& inside);

  std::vector<PortTraits> ports_;
  std::bitset<AddressSpace::kPorts> outside_;
};

}  // namespace flowshift
