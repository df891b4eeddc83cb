#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "workers/net/flow_key.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Stands in for a flow's first packet, so that filters and functions can judge a flow whose real
// first packet is gone. It is a SYN or an echo where the protocol has those.
class SyntheticPacket {
 public:
  // Without tags.
  template <typename Address>
  SyntheticPacket(const Tuple<Address>& tuple, std::uint8_t protocol, ShardId shard) {
    header_at<EthernetHeader>(frame_.data()).type =
        Be16{std::is_same_v<Address, Be32> ? ether_type::kIpv4 : ether_type::kIpv6};
    finish(write_ip(&frame_[sizeof(EthernetHeader)], tuple, protocol), tuple.ports, protocol);
    packet_.shard = shard;
  }

  // With the port, length and link headers of `like`, an IP packet that goes in `direction`.
  template <typename Address>
  SyntheticPacket(const Tuple<Address>& tuple, std::uint8_t protocol, const Packet& like,
                  Direction direction) {
    finish(write_ip(copy_link(like, direction), tuple, protocol), tuple.ports, protocol);
    packet_.port = like.port;
    packet_.wire_length = like.wire_length;
  }

  SyntheticPacket(const SyntheticPacket&) = delete;
  SyntheticPacket& operator=(const SyntheticPacket&) = delete;

  const Packet& packet() const { return packet_; }

 private:
  static constexpr std::uint16_t kTransportBytes = sizeof(TcpHeader);
  static constexpr std::size_t kLongestLink = std::numeric_limits<std::uint8_t>::max();

  // Each returns where the next header goes.
  std::uint8_t* copy_link(const Packet& like, Direction direction);
  static std::uint8_t* write_ip(std::uint8_t* at, const Tuple4& tuple, std::uint8_t protocol);
  static std::uint8_t* write_ip(std::uint8_t* at, const Tuple6& tuple, std::uint8_t protocol);
  void finish(std::uint8_t* transport, Ports ports, std::uint8_t protocol);

  Packet packet_{};
  std::array<std::uint8_t, kLongestLink + sizeof(Ipv6Header) + kTransportBytes> frame_{};
};

}  // namespace flowshift
