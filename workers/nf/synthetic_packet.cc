#include "workers/nf/synthetic_packet.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

constexpr std::uint8_t kUsualHops = 64;

void write_transport(std::uint8_t* at, std::uint8_t protocol, Ports ports) {
  if (protocol == protocol::kTcp) {
    header_at<TcpHeader>(at) = {.ports = ports, .data_offset = 0x50, .flags = TcpHeader::kSyn};
  } else if (protocol == protocol::kIcmp || protocol == protocol::kIcmpv6) {
    constexpr std::array<std::array<std::uint8_t, 2>, 2> kTypes{
        {{IcmpHeader::kEchoRequest, IcmpHeader::kEchoReply},
         {IcmpHeader::kEchoRequestV6, IcmpHeader::kEchoReplyV6}}};
    const bool is_reply = ports.destination != Be16{0};
    header_at<IcmpHeader>(at) = {
        .type = kTypes[protocol == protocol::kIcmp ? 0 : 1][is_reply ? 1 : 0],
        .id = is_reply ? ports.destination : ports.source};
  } else {
    header_at<UdpHeader>(at) = {.ports = ports, .length = Be16{sizeof(TcpHeader)}};
  }
}

}  // namespace

std::uint8_t* SyntheticPacket::copy_link(const Packet& like, Direction direction) {
  std::uint8_t* const end = std::copy_n(like.data, like.layout.network_offset, frame_.data());
  auto& ethernet = header_at<EthernetHeader>(frame_.data());
  if (direction == Direction::kReply) std::swap(ethernet.source, ethernet.destination);
  return end;
}

std::uint8_t* SyntheticPacket::write_ip(std::uint8_t* at, const Tuple4& tuple,
                                        std::uint8_t protocol) {
  header_at<Ipv4Header>(at) = {.version_and_length = 0x45,
                               .total_length = Be16{sizeof(Ipv4Header) + kTransportBytes},
                               .time_to_live = kUsualHops,
                               .protocol = protocol,
                               .source = tuple.source,
                               .destination = tuple.destination};
  return at + sizeof(Ipv4Header);
}

std::uint8_t* SyntheticPacket::write_ip(std::uint8_t* at, const Tuple6& tuple,
                                        std::uint8_t protocol) {
  header_at<Ipv6Header>(at) = {.version_class_and_label = Be32{0x6000'0000},
                               .payload_length = Be16{kTransportBytes},
                               .next_header = protocol,
                               .hop_limit = kUsualHops,
                               .source = tuple.source,
                               .destination = tuple.destination};
  return at + sizeof(Ipv6Header);
}

void SyntheticPacket::finish(std::uint8_t* transport, Ports ports, std::uint8_t protocol) {
  write_transport(transport, protocol, ports);
  packet_.data = frame_.data();
  packet_.length = packet_.wire_length = transport - frame_.data() + kTransportBytes;
  parse(packet_.frame(), packet_.wire_length, packet_.layout);
}

}  // namespace flowshift
