#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/nf/delegation.h"
#include "workers/nf/packet.h"
#include "workers/nf/plain_packet.h"

namespace flowshift {

// 0 if the packet is not TCP, or its flags were not captured or lie in another fragment.
inline std::uint8_t tcp_flags(const Packet& packet) {
  const Layout& layout = packet.layout;
  const std::size_t offset = layout.transport_offset + offsetof(TcpHeader, flags);
  if (!layout.has_ports || offset >= packet.length) return 0;
  if (layout.fragment == Fragment::kFirst) [[unlikely]] {
    if (offset >= end_of_datagram(packet.data, layout, packet.wire_length)) return 0;
  }
  // Without a branch on the protocol, which would often be mispredicted.
  return packet.data[offset] & -static_cast<unsigned>(layout.protocol == protocol::kTcp);
}

// A TCP connection's progress as a middlebox sees it (RFC 7857, section 2), in one zeroed byte. It
// picks connections up midstream. It does not check sequence numbers: instead a reset lasts only
// until the next packet, so a forged one cannot end a connection that is in use.
class TcpState {
 public:
  void observe(std::uint8_t flags, Direction direction) {
    if ((flags & (unsigned{TcpHeader::kRst} | TcpHeader::kSyn)) != 0) [[unlikely]] {
      if ((flags & TcpHeader::kRst) != 0) {
        seen_ |= kReset;
        return;
      }
      // A caller that was refused may try again with the same SYN.
      if (is_syn(flags) && has_ended()) seen_ = 0;
    }
    const unsigned news = flags & (unsigned{TcpHeader::kAck} | TcpHeader::kFin);
    seen_ = (seen_ & ~kReset) | news << static_cast<unsigned>(direction);
  }
  void observe(const Packet& packet) { observe(tcp_flags(packet), packet.direction); }
  void observe(PlainPacket packet) { observe(packet.tcp_flags(), packet.direction()); }

  // Both ends have acknowledged something, which a flood of SYNs never achieves.
  bool is_established() const { return has_both(TcpHeader::kAck) && !has_ended(); }
  bool is_finished() const { return has_both(TcpHeader::kFin); }
  bool has_ended() const { return is_finished() || (seen_ & kReset) != 0; }

  // Whether these packets would leave the state unchanged, so that they may skip observe().
  template <typename Address>
  bool can_do_without(const BasicDelegation<Address>& packets) const {
    const unsigned ack = unsigned{TcpHeader::kAck} << static_cast<unsigned>(packets.direction);
    return packets.protocol != protocol::kTcp || ((seen_ & ack) != 0 && !has_ended());
  }

  const char* name() const {
    if (has_ended()) return "closed";
    return is_established() ? "established" : "new";
  }

  static bool is_syn(std::uint8_t flags) {
    return (flags & (unsigned{TcpHeader::kSyn} | TcpHeader::kAck)) == TcpHeader::kSyn;
  }

 private:
  static constexpr unsigned kReset = 0x80;

  bool has_both(unsigned flag) const { return (seen_ & 3 * flag) == 3 * flag; }

  std::uint8_t seen_;  // Each flag where the header has it, and one bit up for replies.
};

}  // namespace flowshift
