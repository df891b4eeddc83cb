#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "workers/engine/config.h"
#include "workers/engine/packet.h"
#include "workers/packet/address_space.h"

namespace flowshift {

// Gives each packet its address space. Every VLAN, PPPoE session and wire has its own, and a routed
// hop has one for all its ports, unless `address_spaces` in the configuration says otherwise.
class AddressSpaces {
 public:
  // Throws ConfigError.
  explicit AddressSpaces(const Config& config);

  // For a packet that has been parsed.
  AddressSpace of(const Packet& packet) const {
    if (packet.layout.network_offset == sizeof(EthernetHeader)) return untagged(packet.port);
    return of_tagged(packet);
  }
  AddressSpace untagged(std::uint8_t port) const { return untagged_[port % untagged_.size()]; }
  // The space of a packet with these tags, on this port.
  AddressSpace resolve(AddressSpace as_received) const;

  // All packets that reach a chain are in the same one.
  bool is_single() const { return is_single_; }

 private:
  // Inner tags that count as another pair of tags.
  struct VlanRule {
    std::uint16_t first_inner;
    std::uint16_t last_inner;
    std::uint16_t same_as_outer;
    std::uint16_t same_as_inner;
  };

  AddressSpace of_tagged(const Packet& packet) const;
  void join_ports(std::uint8_t a, std::uint8_t b);
  void declare_ports(const Config& config);
  void declare_vlans(const std::vector<std::string>& items, const ConfigPath& path);

  std::array<AddressSpace, AddressSpace::kPorts> untagged_{};
  std::array<std::uint8_t, AddressSpace::kPorts> lowest_port_{};  // Of each port's space.
  std::vector<std::vector<VlanRule>> vlan_rules_;  // By outer tag, or empty if there are none.
  bool ignores_sessions_ = false;
  bool is_single_ = false;
};

}  // namespace flowshift
