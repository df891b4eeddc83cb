#include "modules/ids/protocols/tunnel.h"

#include <bit>

namespace flowshift::ids {
namespace {

constexpr std::uint16_t kBridgedEthernet = 0x6558;
constexpr std::uint16_t kPpp = 0x880b;
constexpr std::uint16_t kErspan = 0x88be;
constexpr std::uint16_t kErspan3 = 0x22eb;

// Each takes its headers, and returns the EtherType of what follows.

// RFC 1662. The address and control bytes, and the protocol's first, may be left out.
std::uint16_t take_ppp(Text& rest) {
  if (rest.starts_with("\xff\x03")) take(rest, 2);
  if (rest.starts_with('\0')) take(rest, 1);
  const std::uint64_t protocol = big_endian(take(rest, 1));
  if (protocol == 0x21) return ether_type::kIpv4;
  return protocol == 0x57 ? ether_type::kIpv6 : 0;
}

// RFC 2890, and RFC 2637 for version 1.
std::uint16_t take_gre(Text& rest) {
  constexpr unsigned kHasSequence = 0x1000;
  const unsigned flags = big_endian(take(rest, 2));
  const std::uint16_t type = big_endian(take(rest, 2));
  take(rest, std::size_t{4} * std::popcount(flags & (flags % 8 == 1 ? 0xb080U : 0xb000U)));
  if (type == kPpp) return take_ppp(rest);
  if (type == kErspan && (flags & kHasSequence) != 0) take(rest, 8);
  if (type == kErspan3 && big_endian(take(rest, 12)) % 2 != 0) take(rest, 8);
  return type == kErspan || type == kErspan3 ? kBridgedEthernet : type;
}

}  // namespace

std::optional<Tunnelled> open_tunnel(const Packet& outer) {
  const Payload payload = ip_payload(outer);
  Text rest = as_text(payload.captured);
  Tunnelled inner{.packet = outer};
  std::uint16_t type = outer.layout.protocol == 4 ? ether_type::kIpv4 : ether_type::kIpv6;
  if (outer.layout.protocol == protocol::kGre) type = take_gre(rest);
  if (outer.layout.protocol == protocol::kUdp) {
    take(rest, sizeof(UdpHeader));
    const std::uint64_t header = big_endian(take(rest, 8));
    inner.network_id = (header >> 8U) & 0xff'ffffU;
    type = kBridgedEthernet;
    // RFC 8926, section 3.4.
    if (outer.layout.ports.destination == kGenevePort) {
      type = header >> 32U;
      take(rest, 4 * ((header >> 56U) & 0x3fU));
    }
  }

  Packet& packet = inner.packet;
  const std::size_t headers = payload.captured.size() - rest.size();
  packet.data += payload.captured.data() - outer.data + headers;
  packet.length = rest.size();
  packet.wire_length = payload.size - headers;
  if (type == kBridgedEthernet) {
    parse(packet.frame(), packet.wire_length, packet.layout);
  } else if (type == ether_type::kIpv4 || type == ether_type::kIpv6) {
    packet.layout =
        parse_datagram(packet.frame(), type == ether_type::kIpv4 ? Network::kIpv4 : Network::kIpv6);
  } else {
    return std::nullopt;
  }
  return packet.layout.is_ip() ? std::optional(inner) : std::nullopt;
}

}  // namespace flowshift::ids
