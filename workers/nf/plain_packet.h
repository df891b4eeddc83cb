#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/net/address.h"
#include "workers/net/flow_key.h"
#include "workers/net/rewrite.h"
#include "workers/nf/packet.h"

namespace flowshift {

// The argument of the `forward_plain` hook: a whole IPv4 TCP or UDP packet without IP options. Its
// headers are complete and at fixed offsets, so nothing here checks a length. TCP and UDP alternate
// at random, so nothing branches on the protocol either. Pass it by value.
class PlainPacket {
 public:
  explicit PlainPacket(Packet& packet)
      : packet_(&packet),
        ip_(packet.data + packet.layout.network_offset),
        direction_(packet.direction),
        tcp_mask_((packet.layout.protocol & 1U) - 1),
        tcp_flags_(transport()[offsetof(TcpHeader, flags) & tcp_mask_] & tcp_mask_) {
    static_assert(protocol::kUdp % 2 == 1 && protocol::kTcp % 2 == 0);
  }

  Ipv4Header& ip() const { return header_at<Ipv4Header>(ip_); }
  Tuple4 tuple() const {
    return {.source = ip().source, .destination = ip().destination, .ports = ports()};
  }
  Direction direction() const { return direction_; }
  bool is_tcp() const { return tcp_mask_ != 0; }
  // 0 for UDP.
  std::uint8_t tcp_flags() const { return tcp_flags_; }

  // As rewrite_endpoint().
  template <End kEnd>
  void rewrite(Endpoint4 to) const {
    Checksum change;
    change.replace(std::exchange(end_of<kEnd>(ip()), to.address), to.address);
    ip().checksum = change.applied_to(ip().checksum);
    change.replace(std::exchange(end_of<kEnd>(ports()), to.port), to.port);
    end_of<kEnd>(packet_->layout.ports) = to.port;

    constexpr unsigned kInUdp = offsetof(UdpHeader, checksum);
    constexpr unsigned kFurtherInTcp = offsetof(TcpHeader, checksum) - kInUdp;
    update_checksum(header_at<Be16>(transport() + kInUdp + (kFurtherInTcp & tcp_mask_)), change,
                    !is_tcp());
  }

 private:
  std::uint8_t* transport() const { return ip_ + sizeof(Ipv4Header); }
  Ports& ports() const { return header_at<Ports>(transport()); }

  Packet* packet_;
  std::uint8_t* ip_;
  Direction direction_;
  unsigned tcp_mask_;  // All ones for TCP, and 0 for UDP.
  std::uint8_t tcp_flags_;
};

}  // namespace flowshift
