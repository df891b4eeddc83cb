#include "workers/live/offload/checksums.h"

#include <array>
#include <cstring>

#include "workers/net/parser.h"

namespace flowshift {
namespace {

constexpr std::size_t kSctpChecksumOffset = 8;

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

}  // namespace

Checksum pseudo_header(const std::uint8_t* ip, std::uint8_t protocol, std::size_t length) {
  const std::span addresses =
      *ip >> 4U == 4 ? std::span(ip + offsetof(Ipv4Header, source), 2 * sizeof(Be32))
                     : std::span(ip + offsetof(Ipv6Header, source), 2 * sizeof(Ipv6Address));
  return Checksum()
      .add(addresses)
      .add(Be16{protocol})
      .add(Be32{static_cast<std::uint32_t>(length)});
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
  const bool is_tcp = layout.protocol == protocol::kTcp;
  if (!layout.is_ip() || layout.fragment != Fragment::kWhole ||
      (!is_tcp && layout.protocol != protocol::kUdp)) {
    return;
  }
  const std::size_t start = layout.transport_offset;
  const std::size_t offset = is_tcp ? offsetof(TcpHeader, checksum) : offsetof(UdpHeader, checksum);
  const std::size_t end = end_of_datagram(frame.data(), layout, frame.size());
  if (end > frame.size() || start + offset + sizeof(Be16) > end) return;
  const Checksum pseudo =
      pseudo_header(&frame[layout.network_offset], layout.protocol, end - start);
  if (header_at<Be16>(&frame[start + offset]) == unfinished_field(pseudo))
    finish_checksum(frame.first(end), start, offset);
}

}  // namespace flowshift
