// Changes one end of an IPv4 packet. Checksums are updated, not recomputed, so that this works on
// header-only captures and on first fragments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "workers/packet/checksum.h"
#include "workers/packet/headers.h"
#include "workers/packet/parser.h"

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

// For TCP, UDP and ICMP echo. A later fragment has only its address changed, and an echo whose
// requester is the other end keeps its identifier.
template <End kEnd>
[[gnu::always_inline]] inline void rewrite_endpoint(std::span<std::uint8_t> frame, Layout& layout,
                                                    Be32 address, Be16 port) {
  auto& ip = header_at<Ipv4Header>(&frame[layout.network_offset]);
  Be32& address_field = end_of<kEnd>(ip);
  Checksum change;
  change.replace(address_field, address);
  address_field = address;
  ip.checksum = change.applied_to(ip.checksum);

  end_of<kEnd>(layout.ports) = port;
  if (!layout.has_ports) return;
  const std::span transport = frame.subspan(layout.transport_offset);

  if (layout.protocol == protocol::kIcmp) [[unlikely]] {
    auto& icmp = header_at<IcmpHeader>(transport.data());
    if ((icmp.type == IcmpHeader::kEchoRequest) != (kEnd == End::kSource)) return;
    icmp.checksum = Checksum().replace(icmp.id, port).applied_to(icmp.checksum);
    icmp.id = port;
    return;
  }

  auto& ports = header_at<Ports>(transport.data());
  Be16& port_field = end_of<kEnd>(ports);
  change.replace(port_field, port);
  port_field = port;

  const bool is_udp = layout.protocol == protocol::kUdp;
  const std::size_t offset = is_udp ? offsetof(UdpHeader, checksum) : offsetof(TcpHeader, checksum);
  if (transport.size() >= offset + sizeof(Be16)) {
    update_checksum(header_at<Be16>(&transport[offset]), change, is_udp);
  }
}

}  // namespace flowshift
