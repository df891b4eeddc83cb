// A flow's entry without its functions' state, as files and peers have it.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "workers/nf/config.h"
#include "workers/nf/flow.h"
#include "workers/nf/packet.h"

namespace flowshift {

static_assert(std::endian::native == std::endian::little, "as the format is");

// The functions' state follows it, unless the flow has ended.
struct FlowRecord {
  static constexpr unsigned kIsIpv6 = 1;
  static constexpr unsigned kHasPriority = 2;
  static constexpr unsigned kWasAnswered = 4;
  static constexpr unsigned kBeganInside = 8;
  static constexpr unsigned kHasEnded = 16;  // Its chain then means nothing.
  static constexpr unsigned kHasMoved = 32;  // With kHasEnded: it goes on at the peer.
  static constexpr unsigned kIsPassive = 64;

  static FlowRecord of(const Flow& flow, Millis now) {
    FlowRecord record = of_key(flow);
    record.flags |= (flow.priority ? kHasPriority : 0) | (flow.was_answered() ? kWasAnswered : 0) |
                    (flow.began_inside ? kBeganInside : 0);
    record.idle_ms = to_millis(flow.idle_time(now));
    return record;
  }
  // It reads only the line that is the owner's.
  static FlowRecord of_key(const Flow& flow) {
    const bool is_ipv6 = flow.network == Network::kIpv6;
    FlowRecord record{.protocol = flow.protocol,
                      .chain = flow.chain,
                      .flags = static_cast<std::uint16_t>(is_ipv6 ? kIsIpv6 : 0),
                      .space = flow.space};
    std::memcpy(record.key.data(), flow.at(0), is_ipv6 ? sizeof(Tuple6) : sizeof(flow.ipv4));
    return record;
  }

  bool has(unsigned flag) const { return (flags & flag) != 0; }

  Flow to_flow(Millis now, Nanos downtime) const {
    Flow flow{};
    std::memcpy(flow.at(0), key.data(), key.size());
    flow.protocol = protocol;
    flow.network = has(kIsIpv6) ? Network::kIpv6 : Network::kIpv4;
    flow.chain = chain;
    flow.priority = has(kHasPriority);
    flow.space = space;
    flow.began_inside = has(kBeganInside);
    flow.has_reply = has(kWasAnswered);
    const Nanos idle = idle_ms * kMillisecond + downtime;
    flow.last_seen = now - to_millis(std::min(idle, kMaxFlowTimeout + kMinute));
    // No port has source 255, so no packet seems to have been overtaken.
    if (flow.has_reply) flow.last_sequence[1] = sequence_number(255, 0);
    return flow;
  }

  std::array<std::byte, sizeof(Tuple6)> key;  // For IPv4, with the alias behind it.
  std::uint8_t protocol;
  std::uint8_t chain;
  std::uint16_t flags;
  std::uint32_t idle_ms;
  AddressSpace space = AddressSpace::unknown();
  std::uint16_t unused = 0;
};
static_assert(sizeof(FlowRecord) == 52);

}  // namespace flowshift
