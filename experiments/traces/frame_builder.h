#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/packet/flow_key.h"
#include "workers/packet/headers.h"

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

}  // namespace flowshift
