// What a function needs to let a SmartNIC run a flow in its place; see function.h.
#pragma once

#include <cstdint>

#include "workers/engine/types.h"
#include "workers/packet/flow_key.h"

namespace flowshift {

// One direction's plain packets. Those of TCP have ACK set, and none of SYN, FIN and RST.
struct Delegation {
  Tuple4 tuple;  // As the functions before have left it.
  std::uint8_t protocol;
  Direction direction;
};

// What the NIC has forwarded. Bytes are wire lengths.
struct NicCount {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;

  NicCount& operator+=(NicCount more) {
    packets += more.packets;
    bytes += more.bytes;
    return *this;
  }
  friend bool operator==(NicCount, NicCount) = default;
  friend NicCount operator-(NicCount a, NicCount b) {
    return {.packets = a.packets - b.packets, .bytes = a.bytes - b.bytes};
  }
};

}  // namespace flowshift
