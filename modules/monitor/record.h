#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "workers/base/time.h"
#include "workers/net/flow_key.h"

namespace flowshift::monitor {

struct IcmpKind {
  std::uint8_t type;
  std::uint8_t code;

  friend bool operator==(IcmpKind, IcmpKind) = default;
};

// What a flow has carried since its last record. The arrays are indexed by Direction.
struct Period {
  struct Traffic {
    std::uint64_t packets;
    std::uint64_t bytes;  // Of whole frames.
    std::uint64_t ip_bytes;
  };

  std::array<Traffic, 2> traffic;
  std::array<std::uint8_t, 2> tcp_flags;
  std::array<IcmpKind, 2> icmp;  // One record has one kind each way.
  Nanos first;
  Nanos last;

  bool is_empty() const { return traffic[0].packets + traffic[1].packets == 0; }
};

// Numbered as IPFIX's flowEndReason.
enum class EndReason : std::uint8_t { kIdle = 1, kActive, kClosed, kShutdown, kEvicted };

struct FlowRecord {
  Period period;
  std::variant<Tuple4, Tuple6> tuple;
  std::uint8_t protocol;
  EndReason reason;
  AddressSpace space;

  bool is_icmp() const { return protocol == protocol::kIcmp || protocol == protocol::kIcmpv6; }
};

}  // namespace flowshift::monitor
