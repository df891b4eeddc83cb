#include "modules/ids/packet_fields.h"

#include "modules/ids/stream/payload.h"

namespace flowshift::ids {

std::optional<Text> header_of(const Packet& packet, BufferId header) {
  using enum BufferId;
  const Layout& layout = packet.layout;
  if (header == kIpv4Header || header == kIpv6Header) {
    if ((header == kIpv4Header) != (layout.network == Network::kIpv4)) return std::nullopt;
    return after(as_text(packet.frame()).substr(0, layout.transport_offset), layout.network_offset);
  }
  std::uint8_t wanted = protocol::kTcp;
  if (header == kUdpHeader) wanted = protocol::kUdp;
  if (header == kIcmpv4Header) wanted = protocol::kIcmp;
  if (header == kIcmpv6Header) wanted = protocol::kIcmpv6;
  if (layout.protocol != wanted || layout.fragment == Fragment::kLater) return std::nullopt;
  const Bytes bytes = ip_payload(packet).captured;
  if (header != kTcpHeader) return as_text(bytes).substr(0, sizeof(UdpHeader));
  if (bytes.size() < sizeof(TcpHeader)) return std::nullopt;
  const std::size_t length = header_at<TcpHeader>(bytes.data()).header_length();
  return as_text(bytes).substr(0, std::max(length, sizeof(TcpHeader)));
}

std::optional<std::uint32_t> field_of(const Packet& packet, Field field) {
  const auto read = [&](BufferId header, std::size_t offset,
                        std::size_t size) -> std::optional<std::uint32_t> {
    const Text bytes = after(header_of(packet, header).value_or(""), offset).substr(0, size);
    return bytes.size() == size ? std::optional(big_endian(bytes)) : std::nullopt;
  };
  const bool is_ipv4 = packet.layout.network == Network::kIpv4;
  const BufferId icmp =
      packet.layout.protocol == protocol::kIcmp ? BufferId::kIcmpv4Header : BufferId::kIcmpv6Header;
  switch (field) {
    case Field::kIcmpType:
      return read(icmp, offsetof(IcmpHeader, type), 1);
    case Field::kIcmpCode:
      return read(icmp, offsetof(IcmpHeader, code), 1);
    case Field::kIcmpId:
      return read(icmp, offsetof(IcmpHeader, id), 2);
    case Field::kIcmpSequence:
      return read(icmp, offsetof(IcmpHeader, sequence), 2);
    case Field::kTtl:
      return is_ipv4 ? read(BufferId::kIpv4Header, offsetof(Ipv4Header, time_to_live), 1)
                     : read(BufferId::kIpv6Header, offsetof(Ipv6Header, hop_limit), 1);
    case Field::kIpId:
      return read(BufferId::kIpv4Header, offsetof(Ipv4Header, id), 2);
    case Field::kTcpSequence:
      return read(BufferId::kTcpHeader, offsetof(TcpHeader, sequence), 4);
    case Field::kTcpAcknowledgement:
      return read(BufferId::kTcpHeader, offsetof(TcpHeader, acknowledgement), 4);
    case Field::kTcpWindow:
      return read(BufferId::kTcpHeader, offsetof(TcpHeader, window), 2);
    default:
      return std::nullopt;
  }
}

}  // namespace flowshift::ids
