#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/net/flow_key.h"
#include "workers/nf/types.h"

namespace flowshift {

// A position in one of the core-to-core rings. A flow is "quiet" once that ring has been processed
// up to its position, since no other core then has a packet of the flow.
struct RingPosition {
  std::uint64_t position : 50;
  std::uint64_t is_priority_ring : 1;
  std::uint64_t from : 6;
  std::uint64_t to : 6;
  // Set in a Flow that has a CachedAction. Such a flow has no packet in a ring, so it needs no
  // position.
  std::uint64_t has_action : 1;
};

enum class Ending : std::uint8_t {
  kIdle,
  kEvicted,   // To make room in a full table.
  kRefused,   // By a later function's open(), or for lack of room. No packet was processed.
  kShutdown,  // The worker stops and has a log, or a new configuration discards the state.
  kReplaced,  // A new TCP connection has taken its addresses and ports.
  kCleared,   // By an operator.
};

// Anyone can forge a SYN, so one on a live connection's tuple opens a second flow beside the first.
// The first ends only when the new handshake is complete.
enum class FlowPhase : std::uint8_t {
  kActive,
  kContested,  // The older of those two.
  kTentative,  // The newer.
  kEnded,      // No packet finds it any more. It is closed once its own packets have left.
};

// A connection's entry: both directions, and every function's state, behind one lookup.
struct alignas(kCacheLine) Flow {
  // The first cache line is for the shard's owner, so an offloaded flow's lines do not bounce.
  union {
    struct {
      Tuple4 key;
      // The key after the chain's rewrites, which is what replies are addressed to.
      Tuple4 alias;
    } ipv4;
    Tuple6 ipv6_key;
  };
  Millis last_seen;  // On the clock of Io::flow_time().
  std::uint8_t protocol;
  Network network;
  AddressSpace space;

  FlowId id : kFlowIdBits;
  bool priority : 1;
  ChainId chain : 6;
  bool has_alias : 1;
  bool began_inside : 1;  // Its first packet came by the inside port of a wire.
  // The owner changes the next byte while other cores read those above.
  std::uint8_t : 0;
  // The directions and sides whose packets SlowLookup has checked; see side_bit().
  std::uint8_t checked_sides : 4;
  FlowPhase phase : 2;
  bool has_reply : 1;  // The owner has seen a reply, even if the chain then dropped it.
  bool is_on_nic : 1;  // It has a slot in a SmartNIC's table, and must not end until it has left.
  RingPosition ring_position;

  // The rest is for whichever core runs the chain. The owner may read it while the flow is quiet.
  alignas(kCacheLine) std::array<std::uint64_t, 2> last_sequence;

  // The functions' state follows at once.
  static constexpr std::size_t kStateOffset = kCacheLine + sizeof(last_sequence);

  Nanos idle_time(Millis now) const { return time_since(last_seen, now); }

  // Whether the flow is on the fast path. If so, `last_seen`, `last_sequence` and the counts in the
  // functions' state are out of date.
  bool has_action() const { return ring_position.has_action != 0; }
  void note_action() { ring_position = {.has_action = 1}; }

  // scope_of(protocol, space), with the network in the second byte.
  KeyScope key_scope() const {
    static_assert(std::endian::native == std::endian::little);
    KeyScope scope = 0;
    std::memcpy(&scope, reinterpret_cast<const std::byte*>(this) + offsetof(Flow, protocol), 8);
    return scope;
  }

  static constexpr unsigned side_bit(bool from_outside, Direction direction) {
    return (from_outside ? 2U : 1U) << 2 * static_cast<unsigned>(direction);
  }

  bool was_answered() const { return last_sequence[1] != 0; }

  // Calls `visitor` with the Tuple4 or Tuple6 of the forward direction.
  template <typename Visitor>
  decltype(auto) visit_key(Visitor visitor) const {
    return network == Network::kIpv4 ? visitor(ipv4.key) : visitor(ipv6_key);
  }

  std::byte* at(std::size_t offset) { return reinterpret_cast<std::byte*>(this) + offset; }
  const std::byte* at(std::size_t offset) const {
    return reinterpret_cast<const std::byte*>(this) + offset;
  }

  // Which way a packet of this flow is going, or nothing if it belongs to another.
  std::optional<Direction> match(const Tuple4& tuple, std::uint8_t its_protocol,
                                 AddressSpace its_space) const {
    if (key_scope() != scope_of(its_protocol, its_space)) return std::nullopt;
    if (const auto direction = match_key(ipv4.key, tuple)) return direction;
    return has_alias ? match_key(ipv4.alias, tuple) : std::nullopt;
  }

  std::optional<Direction> match(const Tuple6& tuple, std::uint8_t its_protocol,
                                 AddressSpace its_space) const {
    if (protocol != its_protocol || network != Network::kIpv6 || space != its_space) {
      return std::nullopt;
    }
    return match_key(ipv6_key, tuple);
  }

  // Like match(), but it compares only the tuple, and only with the key and the reversed alias.
  // Those are the tuples that the two ends really send.
  std::optional<Direction> usual_direction_of(const Tuple4& tuple) const {
    const TupleWords words(tuple);
    if (words.equals(ipv4.key)) return Direction::kForward;
    return words.answers(ipv4.alias) ? std::optional(Direction::kReply) : std::nullopt;
  }
  std::optional<Direction> usual_direction_of(const Tuple6& tuple) const {
    return match_key(ipv6_key, tuple);
  }

  bool shares_alias_with(const Flow& other) const {
    return has_alias && other.has_alias && ipv4.alias == other.ipv4.alias;
  }

  void set_key(const Tuple4& key) { ipv4 = {.key = key, .alias = key}; }
  void set_key(const Tuple6& key) { ipv6_key = key; }

 private:
  template <typename Key>
  static std::optional<Direction> match_key(const Key& key, const Key& tuple) {
    if (key == tuple) return Direction::kForward;
    if (key == tuple.reversed()) return Direction::kReply;
    return std::nullopt;
  }
};
static_assert(offsetof(Flow, last_sequence) == kCacheLine);
static_assert(offsetof(Flow, space) == offsetof(Flow, protocol) + 2);
static_assert(kMaxChains <= 1U << 6U);

}  // namespace flowshift
