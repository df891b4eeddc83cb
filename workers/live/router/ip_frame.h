// A frame as a router reads it: Ethernet, at most one VLAN tag, and one IP header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/net/hop_limit.h"
#include "workers/nf/packet.h"
#include "workers/nf/port_vlan.h"

namespace flowshift {

struct LinkHeader {
  std::size_t size;  // 0 if the frame is too short to have one.
  Be16 type;
  std::uint16_t vlan;
};

inline LinkHeader link_header_of(std::span<const std::uint8_t> frame) {
  constexpr std::size_t kPlain = sizeof(EthernetHeader);
  if (frame.size() < kPlain + kVlanTagBytes) [[unlikely]]
    return {};
  const Be16 type = header_at<EthernetHeader>(frame.data()).type;
  if (type != Be16{ether_type::kVlan}) return {.size = kPlain, .type = type};
  return {.size = kPlain + kVlanTagBytes,
          .type = header_at<Be16>(&frame[kPlain + sizeof(Be16)]),
          .vlan = static_cast<std::uint16_t>(header_at<Be16>(&frame[kPlain]).value() %
                                             PortVlan::kVlans)};
}

// With the header.
inline std::size_t length_of(const Ipv4Header& ip) { return ip.total_length.value(); }
inline std::size_t length_of(const Ipv6Header& ip) {
  return sizeof(ip) + ip.payload_length.value();
}

inline bool may_fragment(const Ipv4Header& ip) {
  return (ip.fragment.value() & Ipv4Header::kDontFragment) == 0;
}
inline bool may_fragment(const Ipv6Header& /*ip*/) { return false; }

inline bool is_sound(const Ipv4Header& ip) {
  return ip.version_and_length >> 4U == 4 && ip.header_length() >= sizeof(ip) &&
         ip.header_length() <= length_of(ip);
}
inline bool is_sound(const Ipv6Header& ip) {
  return ip.version_class_and_label.value() >> 28U == 6;
}

// Null unless the frame holds all of the packet.
template <typename Header>
Header* whole_packet_in(std::span<std::uint8_t> frame, std::size_t offset) {
  if (frame.size() < offset + sizeof(Header)) return nullptr;
  auto& ip = header_at<Header>(&frame[offset]);
  return is_sound(ip) && offset + length_of(ip) <= frame.size() ? &ip : nullptr;
}

// RFC 1812, section 5.3.7, and RFC 4291, section 2.5.
inline bool is_routable(Be32 address) {
  const unsigned first_byte = address.value() >> 24U;
  return first_byte - 1 < 223 && first_byte != 127;
}
inline bool is_link_local(const Ipv6Address& address) {
  return address.high.value() >> 54U == 0x3fa;
}
inline bool is_routable(const Ipv6Address& address) {
  return address.high != Be64{0} && address.high.value() >> 56U != 0xff && !is_link_local(address);
}

// Whether every router on the link may be meant, as by DHCP, VRRP or neighbour discovery.
inline bool is_for_the_link(Be32 address) {
  return address.value() >> 8U == 0xe0'00'00 || address == Be32{0xffff'ffff};
}
inline bool is_for_the_link(const Ipv6Address& address) {
  constexpr unsigned kSiteScope = 5;
  const unsigned start = address.high.value() >> 48U;
  return is_link_local(address) || (start >> 8U == 0xff && (start & 0xfU) <= kSiteScope);
}

}  // namespace flowshift
