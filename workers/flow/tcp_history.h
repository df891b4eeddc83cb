#pragma once

#include <array>
#include <cstdint>

#include "workers/net/headers.h"
#include "workers/nf/types.h"

namespace flowshift {

// The fields of a TCP header that tell one connection from another.
struct TcpSegment {
  static constexpr unsigned kControl =
      unsigned{TcpHeader::kSyn} | TcpHeader::kFin | TcpHeader::kRst;

  std::uint32_t sequence;
  std::uint32_t acknowledgement;
  std::uint8_t flags;

  bool has(unsigned flag) const { return (flags & flag) != 0; }
};

// What a shard's owner remembers of a flow's SYNs, FINs and resets, so that it knows a new
// connection on the same tuple. It begins zeroed.
class TcpHistory {
 public:
  void note(const TcpSegment& segment, Direction direction) {
    if (segment.has(TcpHeader::kSyn)) initial_sequence_[index(direction)] = segment.sequence;
    flags_[index(direction)] |= segment.flags & TcpSegment::kControl;
  }

  bool is_new_connection(const TcpSegment& segment, Direction direction, bool has_reply) const {
    if (!segment.has(TcpHeader::kSyn) || segment.has(TcpHeader::kRst)) return false;
    const bool has_sent_syn = has(direction, TcpHeader::kSyn);
    const bool peer_has_sent_syn = has(opposite(direction), TcpHeader::kSyn);
    const bool is_closing = ((unsigned{flags_[0]} | flags_[1]) & ~unsigned{TcpHeader::kSyn}) != 0;
    if (has_sent_syn && initial_sequence_[index(direction)] == segment.sequence) {
      // It is a retransmission, unless the connection has been made and closed since.
      return !segment.has(TcpHeader::kAck) &&
             (has(direction, TcpHeader::kFin) || (peer_has_sent_syn && is_closing));
    }
    // A capture of one direction may have only the server's packets.
    if (segment.has(TcpHeader::kAck)) return direction == Direction::kForward && !has_reply;
    const bool is_simultaneous_open = !has_sent_syn && peer_has_sent_syn && !is_closing;
    return !is_simultaneous_open;
  }

  // Whether the other end has said that the connection is over, which the sender of a SYN in
  // `direction` cannot fake. A reset says so only as a refusal: a client can provoke one later that
  // ends nothing.
  bool is_closed_for(Direction direction) const {
    const Direction peer = opposite(direction);
    const bool was_refused = has(direction, TcpHeader::kSyn) && has(peer, TcpHeader::kRst) &&
                             !has(peer, TcpHeader::kSyn);
    return was_refused || (has(direction, TcpHeader::kFin) && has(peer, TcpHeader::kFin));
  }

  // These two are for a flow that began with a SYN. This one is true for that SYN again, for the
  // answers to it, and for a reset from its sender.
  bool is_of_handshake(const TcpSegment& segment, Direction direction) const {
    if (!segment.has(unsigned{TcpHeader::kSyn} | TcpHeader::kRst)) return false;
    if (direction == Direction::kReply) {
      return segment.has(TcpHeader::kAck) && follows(Direction::kForward, segment.acknowledgement);
    }
    return segment.has(TcpHeader::kSyn) ? segment.sequence == initial_sequence_[0]
                                        : follows(direction, segment.sequence);
  }

  // Only an end that has seen the other's SYN can send such a segment.
  bool is_completed_by(const TcpSegment& segment, Direction direction) const {
    return has(Direction::kReply, TcpHeader::kSyn) && segment.has(TcpHeader::kAck) &&
           !segment.has(TcpHeader::kSyn) && follows(direction, segment.sequence) &&
           follows(opposite(direction), segment.acknowledgement);
  }

 private:
  // A SYN may carry data, and a capture may miss the first segments after it.
  static constexpr std::uint32_t kWindow = 1U << 20U;

  static std::size_t index(Direction direction) { return static_cast<std::size_t>(direction); }
  bool has(Direction direction, unsigned flag) const {
    return (flags_[index(direction)] & flag) != 0;
  }
  bool follows(Direction direction, std::uint32_t sequence) const {
    return sequence - initial_sequence_[index(direction)] - 1 < kWindow;
  }

  std::array<std::uint32_t, 2> initial_sequence_;
  std::array<std::uint8_t, 2> flags_;
};

}  // namespace flowshift
