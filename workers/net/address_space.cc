#include "workers/net/address_space.h"

#include <fmt/format.h>

#include "workers/net/line.h"

namespace flowshift {

AddressSpace AddressSpace::of(std::span<const std::uint8_t> frame) {
  constexpr std::size_t kTypeToSession = 4;
  constexpr unsigned kFoldFactor = 4099;
  AddressSpace space{};
  std::size_t at = offsetof(EthernetHeader, type);
  for (; at + sizeof(VlanTag) <= frame.size(); at += sizeof(VlanTag)) {
    const auto& tag = header_at<VlanTag>(&frame[at]);
    if (!tag.is_valid()) break;
    // A tag of 0 carries only a priority, and so leaves its field free for the next.
    if (space.outer_vlan == 0) {
      space.outer_vlan = tag.id();
    } else if (space.inner_vlan == 0) {
      space.inner_vlan = tag.id();
    } else if (tag.id() != 0) {
      space.has_more_tags = 1;
      space.session = space.session * kFoldFactor + tag.id();
    }
  }
  if (at + kTypeToSession + sizeof(Be16) <= frame.size() &&
      header_at<Be16>(&frame[at]) == Be16{ether_type::kPppoeSession}) {
    space.session =
        space.session * kFoldFactor + header_at<Be16>(&frame[at + kTypeToSession]).value();
  }
  return space;
}

std::string AddressSpace::vlan_text() const {
  if (outer_vlan == 0) return {};
  if (inner_vlan == 0) return std::to_string(outer_vlan);
  return fmt::format("{}.{}", unsigned{outer_vlan}, unsigned{inner_vlan});
}

}  // namespace flowshift
