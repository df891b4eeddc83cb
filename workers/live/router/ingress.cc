// The Router's part before the chains.

#include "workers/live/router/router.h"

namespace flowshift {
namespace {

using Sender = HostTraffic::Sender;

// The type of an ICMP message that follows the IP header at once, or 0.
std::uint8_t icmp_type_of(const Ipv4Header& ip) {
  const bool has_one = ip.protocol == protocol::kIcmp && length_of(ip) > ip.header_length() &&
                       (ip.fragment.value() & Ipv4Header::kOffsetMask) == 0;
  return has_one ? reinterpret_cast<const std::uint8_t*>(&ip)[ip.header_length()] : 0;
}
std::uint8_t icmp_type_of(const Ipv6Header& ip) {
  const bool has_one = ip.next_header == protocol::kIcmpv6 && length_of(ip) > sizeof(ip);
  return has_one ? reinterpret_cast<const std::uint8_t*>(&ip)[sizeof(ip)] : 0;
}

bool is_ping(const Ipv4Header& ip) { return icmp_type_of(ip) == IcmpHeader::kEchoRequest; }
bool is_ping(const Ipv6Header& ip) { return icmp_type_of(ip) == IcmpHeader::kEchoRequestV6; }

bool is_neighbour_discovery(const Ipv4Header& /*ip*/) { return false; }
bool is_neighbour_discovery(const Ipv6Header& ip) {
  constexpr std::uint8_t kSolicitation = 135;
  constexpr std::uint8_t kAdvertisement = 136;
  return ip.hop_limit == 255 &&
         (icmp_type_of(ip) == kSolicitation || icmp_type_of(ip) == kAdvertisement);
}

// A DHCP server answers to the relay's address on the client's link.
bool is_for_dhcp_relay(const Ipv4Header& ip) {
  constexpr Be16 kServerPort{67};
  if (ip.protocol != protocol::kUdp || length_of(ip) < ip.header_length() + sizeof(Ports))
    return false;
  const auto& ports =
      header_at<Ports>(reinterpret_cast<const std::uint8_t*>(&ip) + ip.header_length());
  return ports.source == kServerPort && ports.destination == kServerPort;
}
bool is_for_dhcp_relay(const Ipv6Header& /*ip*/) { return false; }

bool is_from_link(const Ipv4Header& /*ip*/) { return false; }
bool is_from_link(const Ipv6Header& ip) { return is_link_local(ip.source); }

template <typename Header>
Drop deliver(HostTraffic& host, const Packet& packet, const Header& ip, Sender sender, Nanos now) {
  if (sender == Sender::kOnLink && hops_left(ip) == 255) sender = Sender::kOneHopAway;
  return host.deliver(packet, is_neighbour_discovery(ip) ? Sender::kResolution : sender,
                      is_ping(ip) ? Drop::kPing : Drop::kHost, now);
}

// Both of a packet's routes are likely to miss the cache, so all are asked for first.
void prefetch_routes(std::span<const Packet> packets, const ForwardingTable::Reader& table) {
  for (const Packet& packet : packets) __builtin_prefetch(packet.data);
  for (const Packet& packet : packets) {
    const LinkHeader header = link_header_of(packet.frame());
    if (header.type != Be16{ether_type::kIpv4} || packet.length < header.size + sizeof(Ipv4Header))
      continue;
    const auto& ip = header_at<Ipv4Header>(packet.data + header.size);
    table.prefetch(ip.source);
    table.prefetch(ip.destination);
  }
}

}  // namespace

[[gnu::flatten]] std::size_t Router::admit(std::span<Packet> packets, TxPorts& tx_ports,
                                           Nanos now) {
  std::size_t count = 0;
  if (!packets.empty()) {
    const Reader table(control_plane_->table(), tx_ports.core());
    const Burst burst{.table = table, .tx_ports = tx_ports, .now = now};
    prefetch_routes(packets, table);
    for (const Packet& packet : packets) {
      if (const Drop reason = screen(packet, burst); reason != Drop::kNone) [[unlikely]] {
        tx_ports.drop(packet, reason);
      } else if (Packet& place = packets[count++]; &place != &packet) {
        place = packet;
      }
    }
  }
  host_.serve(tx_ports, now);
  resolver_.serve(tx_ports, now);
  if (hellos_) hellos_->serve(tx_ports);
  return count;
}

[[gnu::always_inline]] inline Drop Router::screen(const Packet& packet, const Burst& burst) {
  const LinkHeader header = link_header_of(packet.frame());
  const RoutedInterface* interface =
      burst.table.interfaces().at(PortVlan(packet.port, header.vlan));
  if (interface != nullptr) [[likely]] {
    if (header.type == Be16{ether_type::kIpv4}) [[likely]]
      return screen_ip<Ipv4Header>(packet, header, *interface, burst);
    if (header.type == Be16{ether_type::kIpv6} && interface->has_ipv6)
      return screen_ip<Ipv6Header>(packet, header, *interface, burst);
  }
  return screen_other(packet, header, interface, burst);
}

[[gnu::noinline]] Drop Router::screen_other(const Packet& packet, const LinkHeader& header,
                                            const RoutedInterface* interface, const Burst& burst) {
  if (header.size == 0) return Drop::kMalformed;
  if (hellos_ && hellos_->take(packet, header)) return Drop::kHost;
  const MacAddress& destination = header_at<EthernetHeader>(packet.data).destination;
  const RoutedInterface* port =
      interface != nullptr ? interface : burst.table.interfaces().at(PortVlan(packet.port));
  if (port == nullptr) return Drop::kLinkDown;
  if (!port->has_mac(destination) && !is_group(destination)) return Drop::kOtherHost;
  if (interface == nullptr || header.type == Be16{ether_type::kIpv6}) return Drop::kNotIpv4;
  // The kernel would take a further tag off, and the IP packet inside has not been screened.
  if (header.type == Be16{ether_type::kVlan} || header.type == Be16{ether_type::kQinQ})
    return Drop::kNotIpv4;
  // Such as IS-IS and LLDP.
  if (header.type != Be16{ether_type::kArp}) {
    return is_group(destination) ? host_.deliver(packet, Sender::kOnLink, Drop::kHost, burst.now)
                                 : Drop::kNotIpv4;
  }
  if (packet.length < header.size + sizeof(ArpHeader)) return Drop::kMalformed;
  const auto& arp = header_at<ArpHeader>(packet.data + header.size);
  if (arp.format != ArpHeader::kFormat || is_group(arp.sender_mac)) return Drop::kMalformed;
  proxy_arp_.answer(arp, *interface, burst.table, burst.tx_ports);
  return host_.deliver(packet, Sender::kResolution, Drop::kArp, burst.now);
}

template <typename Header>
[[gnu::always_inline]] inline Drop Router::screen_ip(const Packet& packet, const LinkHeader& header,
                                                     const RoutedInterface& interface,
                                                     const Burst& burst) {
  const auto& ethernet = header_at<EthernetHeader>(packet.data);
  const bool is_for_us = interface.has_mac(ethernet.destination);
  if (!is_for_us && !is_group(ethernet.destination)) [[unlikely]]
    return Drop::kOtherHost;
  const Header* ip = whole_packet_in<Header>(packet.frame(), header.size);
  if (ip == nullptr || is_group(ethernet.source)) [[unlikely]]
    return Drop::kMalformed;
  if (!is_for_us || !is_routable(ip->source) || !is_routable(ip->destination)) [[unlikely]]
    return screen_unroutable(packet, *ip, burst);

  const Path& back = burst.table.path_to(ip->source);
  const Path& path = burst.table.path_to(ip->destination);
  // RFC 2644.
  if (back.kind == Path::Kind::kSubnetBroadcast || path.kind == Path::Kind::kSubnetBroadcast)
      [[unlikely]]
    return Drop::kNotRoutable;
  // The strict check of RFC 3704: an answer would leave by that link.
  if (checks_source_[packet.port] && !may_come_from(ip->source, back, interface.link, burst.table))
      [[unlikely]] {
    return Drop::kReversePath;
  }
  if (path.kind == Path::Kind::kLocal) {
    if (!shared_.contains(ip->destination) || !shared_.is_for_chains(packet.frame(), burst.now))
      return screen_own(packet, *ip, back, path, burst);
  } else if (hops_left(*ip) <= 1) [[unlikely]] {
    send_icmp_error(packet, kTimeExceeded, burst);
    return Drop::kTtlExceeded;
  }
  if (length_of(*ip) > std::min(path.mtu, burst.table.interfaces().smallest_mtu)) [[unlikely]]
    return screen_long(packet, *ip, path, burst);
  return Drop::kNone;
}

template <typename Header>
[[gnu::noinline]] Drop Router::screen_unroutable(const Packet& packet, const Header& ip,
                                                 const Burst& burst) {
  const Path::Kind kind = burst.table.path_to(ip.destination).kind;
  const bool is_broadcast = kind == Path::Kind::kSubnetBroadcast && is_routable(ip.destination) &&
                            is_group(header_at<EthernetHeader>(packet.data).destination);
  if (!is_for_the_link(ip.destination) && !is_broadcast &&
      !(kind == Path::Kind::kLocal && is_from_link(ip) && is_routable(ip.destination))) {
    return Drop::kNotRoutable;
  }
  return deliver(host_, packet, ip, Sender::kOnLink, burst.now);
}

template <typename Header>
[[gnu::noinline]] Drop Router::screen_own(const Packet& packet, const Header& ip, const Path& back,
                                          const Path& path, const Burst& burst) {
  // An address on no link, as on `lo`, is for everyone.
  const bool is_inside_address = !path.hops.empty() && !is_outside_[path.first.gateway.link.port()];
  if (is_inside_address && is_outside_[packet.port] && !is_for_dhcp_relay(ip))
    return Drop::kForRouter;
  return deliver(host_, packet, ip, back.is_on_link() ? Sender::kOnLink : Sender::kRemote,
                 burst.now);
}

// Where a function will give the packet another destination, its exit is not known yet.
template <typename Header>
[[gnu::noinline]] Drop Router::screen_long(const Packet& packet, const Header& ip, const Path& path,
                                           const Burst& burst) {
  const std::uint16_t mtu =
      shared_.contains(ip.destination) ? burst.table.interfaces().smallest_mtu : path.mtu;
  if (length_of(ip) <= mtu || may_fragment(ip)) return Drop::kNone;
  send_icmp_error(packet, too_big_for(mtu), burst);
  return Drop::kTooLong;
}

}  // namespace flowshift
