// Changes one end of an IPv4 packet. Checksums are updated, not recomputed, so that this works on
// header-only captures and on first fragments.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "workers/net/checksum.h"
#include "workers/net/headers.h"
#include "workers/net/parser.h"

namespace flowshift {

enum class End : std::uint8_t { kSource, kDestination };

template <End kEnd, typename Ends>
auto& end_of(Ends& ends) {
  return kEnd == End::kSource ? ends.source : ends.destination;
}

// Of TCP or UDP. To UDP, zero means that there is no checksum (RFC 768).
[[gnu::always_inline]] inline void update_checksum(Be16& checksum, Checksum change, bool is_udp) {
  const Be16 before = std::exchange(checksum, change.applied_to(checksum));
  if (before == Be16{0} || checksum == Be16{0}) [[unlikely]] {
    if (is_udp) checksum = Be16{before == Be16{0} ? std::uint16_t{0} : std::uint16_t{0xffff}};
  }
}

// The checksum of a TCP or UDP packet whose ports are known. Null if the capture cut it off, or if
// it lies in another fragment: after a tiny first one, TCP's is in the second or third.
inline Be16* transport_checksum(std::span<std::uint8_t> frame, const Layout& layout) {
  std::size_t at =
      layout.transport_offset + (layout.protocol == protocol::kUdp ? offsetof(UdpHeader, checksum)
                                                                   : offsetof(TcpHeader, checksum));
  std::size_t end = frame.size();
  if (layout.fragment != Fragment::kWhole) [[unlikely]] {
    const FragmentPlace place = place_of_fragment(frame, layout);
    if (at < place.start + place.offset) return nullptr;
    at -= place.offset;
    end = std::min<std::size_t>(end, place.start + place.size);
  }
  return at + sizeof(Be16) <= end ? &header_at<Be16>(&frame[at]) : nullptr;
}

// The second half of a rewrite, for TCP and UDP. `change` is what the address did to the
// pseudo-header.
template <End kEnd>
[[gnu::always_inline]] inline void rewrite_port(std::span<std::uint8_t> frame, Layout& layout,
                                                Be16 port, Checksum change) {
  change.replace(std::exchange(end_of<kEnd>(layout.ports), port), port);
  if (layout.has_ports) {
    end_of<kEnd>(header_at<Ports>(&frame[layout.transport_offset])) = port;
  } else if (!layout.inherits_ports) {
    return;
  }
  if (Be16* checksum = transport_checksum(frame, layout)) {
    update_checksum(*checksum, change, layout.protocol == protocol::kUdp);
  }
}

// For TCP, UDP and ICMP echo. An echo whose requester is the other end keeps its identifier.
template <End kEnd>
[[gnu::always_inline]] inline void rewrite_endpoint(std::span<std::uint8_t> frame, Layout& layout,
                                                    Be32 address, Be16 port) {
  auto& ip = header_at<Ipv4Header>(&frame[layout.network_offset]);
  Be32& address_field = end_of<kEnd>(ip);
  Checksum change;
  change.replace(address_field, address);
  address_field = address;
  ip.checksum = change.applied_to(ip.checksum);

  if (layout.protocol != protocol::kIcmp) [[likely]] {
    rewrite_port<kEnd>(frame, layout, port, change);
    return;
  }

  end_of<kEnd>(layout.ports) = port;
  if (!layout.has_ports) return;
  auto& icmp = header_at<IcmpHeader>(&frame[layout.transport_offset]);
  if ((icmp.type == IcmpHeader::kEchoRequest) != (kEnd == End::kSource)) return;
  icmp.checksum = Checksum().replace(icmp.id, port).applied_to(icmp.checksum);
  icmp.id = port;
}

}  // namespace flowshift
