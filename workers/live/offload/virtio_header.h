#pragma once

#include <cstdint>

namespace flowshift {

// What the kernel has left undone of a frame, or is to do. It is struct virtio_net_hdr, whose own
// header is not C++. The numbers are in the host's byte order.
struct [[gnu::packed]] VirtioHeader {
  static constexpr std::uint8_t kNeedsChecksum = 1;
  static constexpr std::uint8_t kTcpV4 = 1;
  static constexpr std::uint8_t kTcpV6 = 4;
  static constexpr std::uint8_t kUdp = 5;
  static constexpr std::uint8_t kEcn = 0x80;

  bool needs_checksum() const { return (flags & kNeedsChecksum) != 0; }
  bool is_large() const { return gso_type != 0; }

  std::uint8_t flags;
  std::uint8_t gso_type;
  std::uint16_t header_bytes;
  std::uint16_t gso_size;  // The payload of each segment.
  std::uint16_t checksum_start;
  std::uint16_t checksum_offset;  // From there.
};

}  // namespace flowshift
