#pragma once

#include <array>
#include <cstdint>

#include "workers/engine/flow.h"
#include "workers/engine/packet.h"

namespace flowshift {

// A first packet for a flow that has begun already, so that a function new to it can judge it. It
// has the flow's key and no tags, and is a SYN or an echo where the protocol has those.
class StandIn {
 public:
  StandIn(const Flow& flow, ShardId shard);
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  const Packet& packet() const { return packet_; }

 private:
  static constexpr std::uint16_t kTransportBytes = sizeof(TcpHeader);

  std::uint8_t* write_ip(const Tuple4& key, std::uint8_t protocol);
  std::uint8_t* write_ip(const Tuple6& key, std::uint8_t protocol);

  Packet packet_{};
  std::array<std::uint8_t, sizeof(EthernetHeader) + sizeof(Ipv6Header) + kTransportBytes> frame_{};
};

}  // namespace flowshift
