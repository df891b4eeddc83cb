// Where a packet's payload is.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "modules/ids/text.h"
#include "workers/nf/packet.h"

namespace flowshift::ids {

struct Payload {
  Payload after(std::size_t header) const {
    return {.captured = captured.subspan(std::min(header, captured.size())),
            .size = size - std::min<std::uint32_t>(header, size)};
  }

  Bytes captured;
  std::uint32_t size;  // As sent.
};

// All that follows the IP headers, without the link's padding.
inline Payload ip_payload(const Packet& packet) {
  const Layout& layout = packet.layout;
  const std::uint32_t end = end_of_datagram(packet.data, layout, packet.wire_length);
  const Payload frame{.captured = {packet.data, std::min(end, packet.length)}, .size = end};
  return frame.after(layout.transport_offset);
}

}  // namespace flowshift::ids
