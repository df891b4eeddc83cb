#include "workers/state/stand_in.h"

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

StandIn::StandIn(const Flow& flow, ShardId shard) {
  flow.visit_key([&](const auto& key) {
    std::uint8_t* const transport = write_ip(key, flow.protocol);
    write_transport(transport, flow.protocol, key.ports);
    packet_.length = packet_.wire_length = transport - frame_.data() + kTransportBytes;
  });
  packet_.data = frame_.data();
  parse(packet_.frame(), packet_.wire_length, packet_.layout);
  packet_.shard = shard;
}

std::uint8_t* StandIn::write_ip(const Tuple4& key, std::uint8_t protocol) {
  header_at<EthernetHeader>(frame_.data()).type = Be16{ether_type::kIpv4};
  header_at<Ipv4Header>(&frame_[sizeof(EthernetHeader)]) = {
      .version_and_length = 0x45,
      .total_length = Be16{sizeof(Ipv4Header) + kTransportBytes},
      .time_to_live = kUsualHops,
      .protocol = protocol,
      .source = key.source,
      .destination = key.destination};
  return &frame_[sizeof(EthernetHeader) + sizeof(Ipv4Header)];
}

std::uint8_t* StandIn::write_ip(const Tuple6& key, std::uint8_t protocol) {
  header_at<EthernetHeader>(frame_.data()).type = Be16{ether_type::kIpv6};
  header_at<Ipv6Header>(&frame_[sizeof(EthernetHeader)]) = {
      .version_class_and_label = Be32{0x6000'0000},
      .payload_length = Be16{kTransportBytes},
      .next_header = protocol,
      .hop_limit = kUsualHops,
      .source = key.source,
      .destination = key.destination};
  return &frame_[sizeof(EthernetHeader) + sizeof(Ipv6Header)];
}

}  // namespace flowshift
