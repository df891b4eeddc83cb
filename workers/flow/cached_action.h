// An established flow's action is what its chain does to each simple packet: it rewrites the tuple
// and adds to some counts. Forward packets come with one tuple and leave with another, and replies
// get the opposite change.
//
//   forward   10.0.0.7:5000 -> 8.8.8.8:53       becomes   203.0.113.2:40112 -> 8.8.8.8:53
//   reply     8.8.8.8:53 -> 203.0.113.2:40112   becomes   8.8.8.8:53 -> 10.0.0.7:5000
//
// An action fills one cache line, and an IPv4 packet needs no other line of its flow. So the flow's
// entry falls behind, until the action is revoked and hands over what it has noted.
#pragma once

#include <array>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/net/flow_key.h"

namespace flowshift {

// Only the shard's owner uses it. All of it is zero while the flow has no action.
struct alignas(kCacheLine) CachedAction {
  // An ingress word tells where a packet came from. It is the low half of the packet's KeyScope,
  // with these changes.
  static constexpr std::uint32_t kIsUdp = 1;  // The only bit that is left of the protocol.
  static constexpr std::uint32_t kIsIpv6 = 1U << 8U;
  static constexpr std::uint32_t kHasLongScope = 1U << 9U;  // No action has this bit.
  static constexpr unsigned kSidesShift = 12;               // See Flow::side_bit().
  static constexpr std::uint32_t kSides = 0xfU << kSidesShift;
  // An action has the flow's chain and then its priority in the bits that the protocol left.
  static constexpr unsigned kClassShift = 1;
  static constexpr std::uint32_t kClass = 0x7fU << kClassShift;

  // These two are for one word, or for a vector of them.
  static auto protocol_in(const auto& word) {
    static_assert(protocol::kUdp % 2 == kIsUdp && protocol::kTcp % 2 == 0);
    return protocol::kTcp + (-(word & kIsUdp) & std::uint32_t{protocol::kUdp - protocol::kTcp});
  }
  static auto scope_in(const auto& word) { return (word & 0xffff'0000U) | protocol_in(word); }

  // A stamp has the number of the action's counters in its low bits; see CounterSets. The rest
  // tell how many adjustments came before it.
  static constexpr unsigned kCounterSetBits = 14;

  // A pending word has bytes below, and packets above. It is credited once either top bit is set.
  static constexpr std::uint32_t kOnePacket = 1U << 21U;
  static constexpr std::uint32_t kManyBytes = kOnePacket / 2;
  static constexpr std::uint32_t kPendingIsFull = 1U << 31U | kManyBytes;

  // The tuples that forward packets and replies come with. IPv6 addresses are folded.
  TupleLanes<std::uint32_t> forward;
  std::uint32_t ingress;  // With a bit for each side that has the action.
  TupleLanes<std::uint32_t> reply;
  std::uint32_t stamp;

  // The changes are what a forward packet's rewrite adds to the sums of its two checksums.
  union {
    std::uint16_t address_change;
    // For IPv6, where the only rewrite puts a service's member in the place of its front. It is the
    // member's number plus 1, or else 0.
    std::uint16_t member;
  };
  std::uint16_t tuple_change;

  Millis last_seen;
  std::array<std::uint32_t, 2> pending;  // By direction.
  std::array<std::uint64_t, 2> last_sequence;
};
static_assert(sizeof(CachedAction) == kCacheLine);

}  // namespace flowshift
