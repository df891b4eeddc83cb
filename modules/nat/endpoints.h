#pragma once

#include <array>
#include <bit>

#include "modules/rewrite_error.h"
#include "workers/net/address.h"
#include "workers/net/flow_key.h"

namespace flowshift::nat {

inline Endpoint4 endpoint_at(End end, const Tuple4& tuple) {
  if (end == End::kSource) return {.address = tuple.source, .port = tuple.ports.source};
  return {.address = tuple.destination, .port = tuple.ports.destination};
}

// It goes by words. A load that spans several smaller stores has to wait for them all.
inline Tuple4 with_endpoint(const Tuple4& tuple, End end, Endpoint4 endpoint) {
  const TupleLanes<std::uint32_t> old = lanes_of(tuple);
  const std::uint32_t address = endpoint.address.raw();
  const std::uint32_t port = endpoint.port.raw();
  return std::bit_cast<Tuple4>(
      end == End::kSource ? std::array{address, old.destination, (old.ports & 0xffff'0000U) | port}
                          : std::array{old.source, address, (old.ports & 0xffffU) | port << 16U});
}

// These have no ports, and pass with only their address translated.
inline bool is_tunnel(std::uint8_t transport) {
  return transport == protocol::kGre || transport == protocol::kEsp;
}

}  // namespace flowshift::nat
