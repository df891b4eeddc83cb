#include "workers/tools/trace/frame_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "workers/net/checksum.h"

namespace flowshift {
namespace {

using Bytes = std::span<std::uint8_t>;

constexpr std::uint16_t kDontFragment = 0x4000;

// Nothing after this much of a segment is ever anything but zero, so checksums can stop there.
constexpr std::size_t kVaryingSegmentBytes = sizeof(TcpHeader) + sizeof(Be32);

Be16 be16(std::size_t value) { return Be16{static_cast<std::uint16_t>(value)}; }

Bytes varying_part(Bytes segment) {
  return segment.first(std::min(segment.size(), kVaryingSegmentBytes));
}

void write_number(Bytes payload, std::uint32_t number) {
  if (payload.size() >= sizeof(Be32)) header_at<Be32>(payload.data()) = Be32{number};
}

Be16 transport_checksum(const SyntheticFlow& flow, Bytes segment) {
  return Checksum()
      .add(flow.tuple.source)
      .add(flow.tuple.destination)
      .add(be16(flow.protocol))
      .add(be16(segment.size()))
      .add(varying_part(segment))
      .field();
}

void write_ipv4(Bytes datagram, const SyntheticFlow& flow, std::uint32_t number) {
  auto& ip = header_at<Ipv4Header>(datagram.data());
  ip = {
      .version_and_length = 0x45,
      .total_length = be16(datagram.size()),
      .id = be16(number),
      .fragment = Be16{kDontFragment},
      .time_to_live = 64,
      .protocol = flow.protocol,
      .source = flow.tuple.source,
      .destination = flow.tuple.destination,
  };
  ip.checksum = Checksum().add(datagram.first(sizeof(ip))).field();
}

void write_tcp(Bytes segment, const SyntheticFlow& flow, std::uint32_t sequence,
               std::uint32_t acknowledgement, std::uint8_t flags) {
  auto& tcp = header_at<TcpHeader>(segment.data());
  tcp = {
      .ports = flow.tuple.ports,
      .sequence = Be32{sequence},
      .acknowledgement = Be32{acknowledgement},
      .data_offset = (sizeof(TcpHeader) / 4) << 4U,
      .flags = flags,
      .window = Be16{kTcpWindowBytes},
  };
  tcp.checksum = transport_checksum(flow, segment);
}

void write_udp(Bytes segment, const SyntheticFlow& flow) {
  auto& udp = header_at<UdpHeader>(segment.data());
  udp = {.ports = flow.tuple.ports, .length = be16(segment.size())};
  const Be16 checksum = transport_checksum(flow, segment);
  udp.checksum = checksum == Be16{0} ? Be16{0xffff} : checksum;  // 0 would mean none (RFC 768).
}

void write_echo(Bytes message, const Segment& echo) {
  auto& icmp = header_at<IcmpHeader>(message.data());
  icmp = {
      .type = echo.is_reply ? IcmpHeader::kEchoReply : IcmpHeader::kEchoRequest,
      .id = echo.tuple.ports.source,
      .sequence = be16(echo.sequence),
  };
  icmp.checksum = Checksum().add(varying_part(message)).field();
}

void write_ethernet(Bytes frame, bool is_reply) {
  auto& ethernet = header_at<EthernetHeader>(frame.data());
  ethernet = {
      .destination = {2, 0, 0, 0, 0, 2},
      .source = {2, 0, 0, 0, 0, 1},
      .type = Be16{ether_type::kIpv4},
  };
  if (is_reply) std::swap(ethernet.source, ethernet.destination);
}

}  // namespace

FrameBuilder::FrameBuilder(std::size_t frame_bytes) {
  if (frame_bytes < kMinBytes || frame_bytes > kMaxBytes)
    throw std::invalid_argument(fmt::format(
        "--size: {} is not between {} bytes (Ethernet, IPv4 and TCP headers) and {} bytes",
        frame_bytes, kMinBytes, kMaxBytes));
  frame_.resize(frame_bytes);
  write_ethernet(frame_, /*is_reply=*/false);
}

std::span<const std::uint8_t> FrameBuilder::build(const SyntheticFlow& flow, std::uint32_t number) {
  const Bytes datagram = Bytes(frame_).subspan(sizeof(EthernetHeader));
  const Bytes segment = datagram.subspan(sizeof(Ipv4Header));
  write_ipv4(datagram, flow, number);
  std::ranges::fill(varying_part(segment), 0);
  if (flow.protocol == protocol::kTcp) {
    const Bytes payload = segment.subspan(sizeof(TcpHeader));
    // Even empty segments advance, so that their sequence numbers tell them apart.
    const std::uint32_t stride = std::max<std::size_t>(payload.size(), 1);
    write_number(payload, number);
    write_tcp(segment, flow, flow.first_sequence + number * stride, 1, TcpHeader::kAck);
  } else {
    write_number(segment.subspan(sizeof(UdpHeader)), number);
    write_udp(segment, flow);
  }
  return frame_;
}

std::span<const std::uint8_t> SegmentBuilder::build(const Segment& segment) {
  const Bytes frame = Bytes(frame_).first(segment.frame_bytes);
  const Bytes datagram = frame.subspan(sizeof(EthernetHeader));
  const Bytes transport = datagram.subspan(sizeof(Ipv4Header));
  const SyntheticFlow flow{.tuple = segment.tuple, .protocol = segment.protocol};
  write_ethernet(frame, segment.is_reply);
  write_ipv4(datagram, flow, segment.ip_id);
  std::ranges::fill(varying_part(transport), 0);
  if (segment.protocol == protocol::kTcp) {
    write_tcp(transport, flow, segment.sequence, segment.acknowledgement, segment.flags);
  } else if (segment.protocol == protocol::kUdp) {
    write_udp(transport, flow);
  } else {
    write_echo(transport, segment);
  }
  return frame;
}

}  // namespace flowshift
