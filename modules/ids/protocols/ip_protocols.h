// The names that Suricata has for the common IP protocols, in EVE and in `ip_proto`.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace flowshift::ids {

struct IpProtocol {
  std::uint8_t number;
  std::string_view name;
};

// NOLINTBEGIN(modernize-use-designated-initializers): a table.
// clang-format off
constexpr auto kIpProtocols = std::to_array<IpProtocol>({
    {1, "ICMP"}, {2, "IGMP"}, {4, "IP-in-IP"}, {6, "TCP"}, {17, "UDP"}, {41, "IPv6"}, {47, "GRE"},
    {50, "ESP"}, {51, "AH"}, {58, "IPv6-ICMP"}, {89, "OSPF"}, {103, "PIM"}, {112, "VRRP"},
    {132, "SCTP"},
});
// clang-format on
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace flowshift::ids
