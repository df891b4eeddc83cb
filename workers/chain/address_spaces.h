#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "workers/net/address_space.h"
#include "workers/net/flow_key.h"
#include "workers/net/line.h"
#include "workers/nf/config.h"
#include "workers/nf/packet.h"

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
  // The same with its protocol. It stays in a register, which an AddressSpace's fields do not.
  KeyScope scope_of(const Packet& packet) const {
    const Layout& layout = packet.layout;
    const KeyScope without_tags = flowshift::scope_of(layout.protocol, untagged(packet.port));
    if (layout.network_offset == sizeof(EthernetHeader)) return without_tags;
    const auto& tag = header_at<VlanTag>(packet.data + offsetof(EthernetHeader, type));
    if (layout.network_offset == sizeof(EthernetHeader) + sizeof(VlanTag) && tag.is_valid() &&
        vlan_rules_.empty()) {
      return without_tags + tag.id() * flowshift::scope_of(0, {.outer_vlan = 1});
    }
    return flowshift::scope_of(layout.protocol, of_tagged(packet));
  }
  AddressSpace untagged(std::uint8_t port) const { return untagged_[port % untagged_.size()]; }
  // The space of a packet with these tags, on this port.
  AddressSpace resolve(AddressSpace as_received) const;

  // All packets that reach a chain are in the same one.
  bool is_single() const { return is_single_; }

  friend bool operator==(const AddressSpaces&, const AddressSpaces&) = default;

 private:
  // Inner tags that count as another pair of tags.
  struct VlanRule {
    std::uint16_t first_inner;
    std::uint16_t last_inner;
    std::uint16_t same_as_outer;
    std::uint16_t same_as_inner;

    friend bool operator==(const VlanRule&, const VlanRule&) = default;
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
