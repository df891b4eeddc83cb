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

// For TCP, UDP and ICMP echo. A later fragment has only its address changed, and an echo whose
// requester is the other end keeps its identifier.
template <End kEnd>
[[gnu::always_inline]] inline void rewrite_endpoint(std::span<std::uint8_t> frame, Layout& layout,
                                                    Be32 address, Be16 port) {
  auto& ip = header_at<Ipv4Header>(&frame[layout.network_offset]);
  Be32& address_field = kEnd == End::kSource ? ip.source : ip.destination;
  Checksum change;
  change.replace(address_field, address);
  address_field = address;
  ip.checksum = change.applied_to(ip.checksum);

  (kEnd == End::kSource ? layout.ports.source : layout.ports.destination) = port;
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
  Be16& port_field = kEnd == End::kSource ? ports.source : ports.destination;
  change.replace(port_field, port);
  port_field = port;

  // Without a branch on the protocol, which real traffic would make miss.
  constexpr std::size_t kInTcp = offsetof(TcpHeader, checksum);
  constexpr std::size_t kInUdp = offsetof(UdpHeader, checksum);
  const std::size_t udp = layout.protocol & 1U;
  static_assert(protocol::kUdp % 2 == 1 && protocol::kTcp % 2 == 0);
  const std::size_t offset = kInTcp - udp * (kInTcp - kInUdp);
  if (transport.size() < offset + sizeof(Be16)) [[unlikely]]
    return;
  auto& checksum = header_at<Be16>(&transport[offset]);
  const Be16 before = std::exchange(checksum, change.applied_to(checksum));
  // To UDP, zero means that there is no checksum (RFC 768).
  if (before == Be16{0} || checksum == Be16{0}) [[unlikely]] {
    if (udp != 0) checksum = Be16{before == Be16{0} ? std::uint16_t{0} : std::uint16_t{0xffff}};
  }
}

}  // namespace flowshift
