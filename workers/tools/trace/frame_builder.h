#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/net/flow_key.h"
#include "workers/net/headers.h"

namespace flowshift {

struct SyntheticFlow {
  Tuple4 tuple;
  std::uint8_t protocol;  // TCP or UDP.
  std::uint32_t first_sequence;
};

// Builds IPv4 frames of one size, with valid checksums.
class FrameBuilder {
 public:
  static constexpr std::size_t kMinBytes =
      sizeof(EthernetHeader) + sizeof(Ipv4Header) + sizeof(TcpHeader);
  static constexpr std::size_t kMaxBytes = sizeof(EthernetHeader) + 0xffff;

  // Throws std::invalid_argument outside those limits.
  explicit FrameBuilder(std::size_t frame_bytes);

  // Packet `number` of a flow, valid until the next call. The number shows in the IP identifier,
  // the TCP sequence and, where it fits, the first four bytes of the payload.
  std::span<const std::uint8_t> build(const SyntheticFlow& flow, std::uint32_t number);

 private:
  std::vector<std::uint8_t> frame_;
};

// The Ethernet, IPv4 and transport headers of a synthetic frame. ICMP's is as long as UDP's.
constexpr std::uint32_t header_bytes(std::uint8_t transport) {
  return sizeof(EthernetHeader) + sizeof(Ipv4Header) +
         (transport == protocol::kTcp ? sizeof(TcpHeader) : sizeof(UdpHeader));
}

constexpr std::uint16_t kTcpWindowBytes = 0xffff;

// One packet of a conversation. For ICMP it is an echo, whose identifier is the source port.
struct Segment {
  Tuple4 tuple;
  std::uint8_t protocol;
  bool is_reply;
  std::uint8_t flags;
  std::uint16_t ip_id;
  std::uint32_t sequence;
  std::uint32_t acknowledgement;
  std::uint32_t frame_bytes;
};

// Builds IPv4 frames of any size. Payloads are zeros, so checksums are valid even after a frame
// has been cut to its headers and padded again.
class SegmentBuilder {
 public:
  // Valid until the next call.
  std::span<const std::uint8_t> build(const Segment& segment);

 private:
  std::vector<std::uint8_t> frame_ = std::vector<std::uint8_t>(FrameBuilder::kMaxBytes);
};

}  // namespace flowshift
