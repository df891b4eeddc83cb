// What a replay port leaves in a buffer for the core that receives it; see Metadata.
#pragma once

#include <array>
#include <cstdint>

#include "workers/nf/packet.h"

namespace flowshift {

// As large as an rte_mbuf, and like that, needed on both of its cache lines.
struct alignas(kCacheLine) DriverDescriptor {
  std::uint8_t* data;
  std::uint32_t length;
  std::uint32_t wire_length;
  alignas(kCacheLine) std::uint64_t sequence;
  std::array<std::uint8_t, kHeadroom> headroom;  // The frame follows.
};

union BufferDescriptor {
  Packet overlay;
  DriverDescriptor driver;
};

}  // namespace flowshift
