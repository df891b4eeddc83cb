#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/engine/types.h"
#include "workers/packet/flow_key.h"

namespace flowshift {

// Wraps after 49 days, which is why timeouts are limited to 14.
using Millis = std::uint32_t;
constexpr Millis to_millis(Nanos time) { return static_cast<Millis>(time / kMillisecond); }

// A place in one of the core-to-core rings. The flow is quiet once that ring is done up to there.
struct Ticket {
  std::uint64_t position : 52;
  std::uint64_t from : 6;
  std::uint64_t to : 6;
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
  std::uint8_t protocol;
  Network network;
  ChainId chain;
  bool priority : 1;
  bool has_alias : 1;
  bool is_on_nic : 1;  // It has a slot in a SmartNIC's table, and must not end until it has left.
  FlowId id;
  Ticket ticket;
  Millis last_seen;
  std::uint32_t run;  // Where the Reframer last kept its packets.

  // The rest is for whichever core runs the chain. The owner may read it while the flow is quiet.
  alignas(kCacheLine) std::array<std::uint64_t, 2> last_sequence;

  // The functions' state follows at once.
  static constexpr std::size_t kStateOffset = kCacheLine + sizeof(last_sequence);

  // Another core's clock may be a little ahead.
  Nanos idle_time(Millis now) const {
    return kMillisecond * std::max(static_cast<std::int32_t>(now - last_seen), 0);
  }
  bool was_answered() const { return last_sequence[1] != 0; }

  // Calls `visitor` with the Tuple4 or Tuple6 of the forward direction.
  template <typename Visitor>
  decltype(auto) visit_key(Visitor visitor) const {
    return network == Network::kIpv4 ? visitor(ipv4.key) : visitor(ipv6_key);
  }

  std::byte* at(std::size_t offset) { return reinterpret_cast<std::byte*>(this) + offset; }

  // Which way a packet of this flow is going, or nothing if it belongs to another.
  std::optional<Direction> match(const Tuple4& tuple, std::uint8_t its_protocol) const {
    if (protocol != its_protocol || network != Network::kIpv4) return std::nullopt;
    if (const auto direction = match_key(ipv4.key, tuple)) return direction;
    return has_alias ? match_key(ipv4.alias, tuple) : std::nullopt;
  }

  std::optional<Direction> match(const Tuple6& tuple, std::uint8_t its_protocol) const {
    if (protocol != its_protocol || network != Network::kIpv6) return std::nullopt;
    return match_key(ipv6_key, tuple);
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

}  // namespace flowshift
