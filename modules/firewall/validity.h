// What a packet's headers tell a firewall, whatever its rules say.
#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/net/quote.h"
#include "workers/nf/packet.h"
#include "workers/nf/tcp_state.h"

namespace flowshift::firewall {

inline bool is_icmp(const Layout& layout) {
  return layout.protocol == protocol::kIcmp || layout.protocol == protocol::kIcmpv6;
}

inline bool should_have_ports(const Layout& layout) {
  return layout.protocol == protocol::kTcp || layout.protocol == protocol::kUdp || is_icmp(layout);
}

inline bool is_echo_reply(const Packet& packet) {
  if (!is_icmp(packet.layout) || !packet.layout.has_ports) return false;
  const std::uint8_t type = packet.data[packet.layout.transport_offset];
  return type == IcmpHeader::kEchoReply || type == IcmpHeader::kEchoReplyV6;
}

inline bool is_extension_header(std::uint8_t type) {
  return type == protocol::kHopByHop || type == protocol::kRouting || type == protocol::kFragment ||
         type == protocol::kAuthentication || type == protocol::kDestinationOptions;
}

// Whether a fragment would let the receiver see another transport header than the rules do.
inline bool hides_header(const Packet& packet) {
  constexpr std::size_t kShortestHeader = 8;
  const Layout& layout = packet.layout;
  if (layout.fragment == Fragment::kWhole) return false;
  const bool is_tcp = layout.protocol == protocol::kTcp;
  const std::size_t end = end_of_datagram(packet.data, layout, packet.wire_length);
  if (layout.network == Network::kIpv6) {
    // A first fragment must hold every header (RFC 7112).
    const std::size_t shortest = is_tcp ? sizeof(TcpHeader) : kShortestHeader;
    return layout.fragment == Fragment::kFirst &&
           (is_extension_header(layout.protocol) || layout.transport_offset + shortest > end);
  }
  // It leaves TCP's flags to the next fragment, or would overwrite them (RFC 1858, section 3.2).
  if (layout.fragment == Fragment::kFirst) {
    return is_tcp && layout.transport_offset + offsetof(TcpHeader, flags) >= end;
  }
  return is_tcp && place_of_fragment(packet.frame(), layout).offset == kShortestHeader;
}

inline bool are_possible(std::uint8_t flags) {
  constexpr unsigned kControl =
      unsigned{TcpHeader::kSyn} | TcpHeader::kAck | TcpHeader::kFin | TcpHeader::kRst;
  switch (flags & kControl) {
    case TcpHeader::kSyn:
    case TcpHeader::kSyn | TcpHeader::kAck:
    case TcpHeader::kAck:
    case TcpHeader::kFin | TcpHeader::kAck:
    case TcpHeader::kRst:
    case TcpHeader::kRst | TcpHeader::kAck:
      return true;
    default:
      return false;
  }
}

// For a packet that is not a related error.
inline bool is_strictly_valid(const Packet& packet) {
  const Layout& layout = packet.layout;
  if (layout.fragment == Fragment::kLater)
    return layout.inherits_ports || !should_have_ports(layout);
  if (layout.protocol == protocol::kTcp) return are_possible(tcp_flags(packet));
  return !is_icmp(layout) || !is_icmp_error(packet.frame(), layout);
}

// Whether a connection's first packet plainly comes from the end that did not begin it.
inline bool is_from_server(const Packet& packet) {
  constexpr unsigned kWellKnownPorts = 1024;
  const Layout& layout = packet.layout;
  if (layout.protocol != protocol::kTcp) return is_echo_reply(packet);
  const std::uint8_t flags = tcp_flags(packet);
  if ((flags & TcpHeader::kAck) == 0) return false;
  return (flags & TcpHeader::kSyn) != 0 || (layout.ports.source.value() < kWellKnownPorts &&
                                            layout.ports.destination.value() >= kWellKnownPorts);
}

// False for what can only continue a connection.
inline bool can_begin(const Packet& packet) {
  if (packet.layout.protocol == protocol::kTcp) return TcpState::is_syn(tcp_flags(packet));
  return packet.layout.fragment != Fragment::kLater && !is_echo_reply(packet);
}

}  // namespace flowshift::firewall
