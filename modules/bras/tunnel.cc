#include "modules/bras/tunnel.h"

#include <fmt/core.h>

#include <charconv>
#include <string>

namespace flowshift::bras {
namespace {

constexpr std::uint8_t kHops = 64;
constexpr std::uint32_t kEthernetMtu = 1500;

Be32 address_in(const Argument& argument) {
  const auto endpoint = argument.endpoint();
  const auto* ipv4 = std::get_if<Endpoint4>(&endpoint);
  if (ipv4 == nullptr || ipv4->port != Be16{0}) {
    argument.refuse(fmt::format("must be an IPv4 address, not '{}'", argument.text()));
  }
  return ipv4->address;
}

// Vendors separate the digits with colons, hyphens or dots.
MacAddress mac_in(const Argument& argument) {
  std::string written = argument.text();
  std::erase_if(written, [](char c) { return c == ':' || c == '-' || c == '.'; });
  const std::string_view digits = written;
  std::uint64_t number = 0;
  if (digits.size() != 12 ||
      std::from_chars(digits.begin(), digits.end(), number, 16).ptr != digits.end()) {
    argument.refuse(
        fmt::format("must be a MAC address such as 02:00:00:00:00:01, not '{}'", argument.text()));
  }
  MacAddress mac;
  for (std::size_t i = mac.size(); i-- != 0; number >>= 8U)
    mac[i] = static_cast<std::uint8_t>(number);
  if (is_group(mac))
    argument.refuse("must be a unicast MAC address, not a multicast or broadcast one");
  return mac;
}

}  // namespace

Tunnel::Tunnel(const Argument& arguments)
    : model_{.ethernet = {.destination = mac_in(arguments.required("next_hop")),
                          .source = mac_in(arguments.required("mac")),
                          .type = Be16{ether_type::kIpv4}},
             .ip = {.version_and_length = 0x45,
                    .fragment = Be16{Ipv4Header::kDontFragment},
                    .time_to_live = kHops,
                    .protocol = protocol::kGre,
                    .source = address_in(arguments.required("address")),
                    .destination = address_in(arguments.required("peer"))},
             .gre_flags = Be16{TunnelHeader::kKeyOnly},
             .type = Be16{ether_type::kIpv4}},
      mtu_(kEthernetMtu + kOverhead) {
  if (const auto mtu = arguments.optional("mtu")) mtu_ = mtu->integer(576, 65'535);
  if (peer() == address()) arguments.required("peer").refuse("must differ from 'address'");
}

}  // namespace flowshift::bras
