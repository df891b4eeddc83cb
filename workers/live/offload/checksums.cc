#include "workers/live/offload/checksums.h"

#include <algorithm>
#include <array>
#include <bit>

#include "workers/net/parser.h"

namespace flowshift {
namespace {

constexpr std::size_t kSctpChecksumOffset = 8;
constexpr std::uint16_t kVxlanPort = 4789;
constexpr std::uint16_t kLinuxVxlanPort = 8472;
constexpr std::uint16_t kGenevePort = 6081;

// RFC 9260, appendix A.
std::uint32_t crc32c(std::span<const std::uint8_t> bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      std::uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0x82f6'3b78;
      table[byte] = crc;
    }
    return table;
  }();
  std::uint32_t crc = ~0U;
  for (const std::uint8_t byte : bytes) crc = crc >> 8U ^ kTable[(crc ^ byte) & 0xffU];
  return ~crc;
}

// With a routing header, a checksum covers the last destination. SRv6 and Mobile IPv6 list it
// first.
std::span<const std::uint8_t> final_destination(std::span<const std::uint8_t> ipv6) {
  constexpr std::size_t kSegmentsLeft = sizeof(Ipv6Header) + 3;
  constexpr std::size_t kFirstAddress = sizeof(Ipv6Header) + 8;
  const bool is_routed = header_at<Ipv6Header>(ipv6.data()).next_header == protocol::kRouting &&
                         ipv6.size() >= kFirstAddress + sizeof(Ipv6Address) &&
                         ipv6[kSegmentsLeft] != 0;
  return ipv6.subspan(is_routed ? kFirstAddress : offsetof(Ipv6Header, destination),
                      sizeof(Ipv6Address));
}

// The IP packet that a datagram carries, or nothing if it is no tunnel of Linux's.
std::span<std::uint8_t> tunnelled_packet(std::span<std::uint8_t> datagram, std::uint8_t protocol) {
  constexpr std::uint8_t kIpInIp = 4;
  constexpr std::uint8_t kIpv6InIp = 41;
  constexpr std::size_t kTunnelHeaderBytes = sizeof(UdpHeader) + 8;
  constexpr Be16 kEthernet{0x6558};
  if (datagram.size() < kTunnelHeaderBytes + sizeof(TcpHeader)) return {};
  if (protocol == kIpInIp || protocol == kIpv6InIp) return datagram;

  const std::uint16_t port = protocol == protocol::kUdp ? header_at<Be16>(&datagram[2]).value() : 0;
  std::size_t start = kTunnelHeaderBytes;
  Be16 type = kEthernet;
  if (protocol == protocol::kGre) {
    start = 4 + 4 * std::popcount(datagram[0] & 0xb0U);  // A checksum, a key, a sequence number.
    type = header_at<Be16>(&datagram[2]);
  } else if (port == kGenevePort) {
    start += std::size_t{4} * (datagram[sizeof(UdpHeader)] & 0x3fU);
    type = header_at<Be16>(&datagram[sizeof(UdpHeader) + 2]);
  } else if (port != kVxlanPort && port != kLinuxVxlanPort) {
    return {};
  }
  if (type == kEthernet) start += sizeof(EthernetHeader);
  return datagram.subspan(std::min(start, datagram.size()));
}

// The packet begins with `ip_bytes` of IP headers.
void finish_if_unfinished(std::span<std::uint8_t> packet, std::size_t ip_bytes,
                          std::uint8_t protocol) {
  const std::span datagram = packet.subspan(ip_bytes);
  if (protocol == protocol::kSctp) {
    if (datagram.size() >= kSctpChecksumOffset + sizeof(Be32) &&
        header_at<Be32>(&datagram[kSctpChecksumOffset]) == Be32{0}) {
      finish_checksum(datagram, 0, kSctpChecksumOffset);
    }
    return;
  }
  const bool is_tcp = protocol == protocol::kTcp;
  const std::size_t offset = is_tcp ? offsetof(TcpHeader, checksum) : offsetof(UdpHeader, checksum);
  if ((!is_tcp && protocol != protocol::kUdp) || offset + sizeof(Be16) > datagram.size()) return;
  const Checksum pseudo = pseudo_header(packet.first(ip_bytes), protocol, datagram.size());
  if (header_at<Be16>(&datagram[offset]) == unfinished_field(pseudo))
    finish_checksum(datagram, 0, offset);
}

void finish_tunnelled_if_unfinished(std::span<std::uint8_t> packet) {
  if (packet.size() < sizeof(Ipv4Header)) return;
  const auto& ipv4 = header_at<Ipv4Header>(packet.data());
  if (packet[0] >> 4U == 6 && packet.size() >= sizeof(Ipv6Header)) {
    finish_if_unfinished(packet, sizeof(Ipv6Header),
                         header_at<Ipv6Header>(packet.data()).next_header);
  } else if (packet[0] == 0x45 && (ipv4.fragment.value() & Ipv4Header::kFragmentBits) == 0) {
    finish_if_unfinished(packet, sizeof(Ipv4Header), ipv4.protocol);
  }
}

}  // namespace

Checksum pseudo_header(std::span<const std::uint8_t> ip, std::uint8_t protocol,
                       std::size_t length) {
  Checksum sum;
  if (ip[0] >> 4U == 4) {
    sum.add(ip.subspan(offsetof(Ipv4Header, source), 2 * sizeof(Be32)));
  } else {
    sum.add(ip.subspan(offsetof(Ipv6Header, source), sizeof(Ipv6Address)));
    sum.add(final_destination(ip));
  }
  return sum.add(Be16{protocol}).add(Be32{static_cast<std::uint32_t>(length)});
}

// The kernel marks SCTP's CRC as it does a checksum, and only the offset tells them apart.
void finish_checksum(std::span<std::uint8_t> frame, std::size_t start, std::size_t offset) {
  const bool is_crc = offset == kSctpChecksumOffset;
  if (start + offset + (is_crc ? sizeof(Be32) : sizeof(Be16)) > frame.size()) return;
  const std::span covered = frame.subspan(start);
  if (is_crc) {
    header_at<Be32>(&covered[offset]) = Be32{0};
    header_at<Be32>(&covered[offset]) = Be32{__builtin_bswap32(crc32c(covered))};
    return;
  }
  const Be16 field = Checksum().add(covered).field();
  header_at<Be16>(&covered[offset]) =
      offset == offsetof(TcpHeader, checksum) ? field : never_zero(field);
}

void finish_checksum_if_unfinished(std::span<std::uint8_t> frame) {
  Layout layout{};
  parse(frame, frame.size(), layout);
  if (!layout.is_ip() || layout.fragment != Fragment::kWhole) return;
  const std::size_t end = end_of_datagram(frame.data(), layout, frame.size());
  if (end > frame.size() || layout.transport_offset > end) return;
  frame = frame.first(end);
  // The kernel has summed a tunnel's own checksum as if the inner one were finished.
  finish_tunnelled_if_unfinished(
      tunnelled_packet(frame.subspan(layout.transport_offset), layout.protocol));
  finish_if_unfinished(frame.subspan(layout.network_offset),
                       layout.transport_offset - layout.network_offset, layout.protocol);
}

}  // namespace flowshift
