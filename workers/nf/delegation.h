// Types for the hooks that let the fast path or a SmartNIC forward a flow; see function.h.
#pragma once

#include <cstdint>

#include "workers/net/flow_key.h"
#include "workers/nf/counter_registry.h"
#include "workers/nf/types.h"

namespace flowshift {

// Describes the ordinary packets of one direction of a flow. If they are TCP, they have ACK set,
// and none of SYN, FIN and RST.
template <typename Address>
struct BasicDelegation {
  Tuple<Address> tuple;  // As rewritten by the earlier functions.
  std::uint8_t protocol;
  Direction direction;
  bool is_for_nic = false;
};
using Delegation = BasicDelegation<Be32>;
using Delegation6 = BasicDelegation<Ipv6Address>;

// What the fast path or a SmartNIC has forwarded without process(). Bytes are wire lengths.
struct NicCount {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;

  NicCount& operator+=(NicCount more) {
    packets += more.packets;
    bytes += more.bytes;
    return *this;
  }
  friend bool operator==(NicCount, NicCount) = default;
  friend NicCount operator-(NicCount a, NicCount b) {
    return {.packets = a.packets - b.packets, .bytes = a.bytes - b.bytes};
  }
};

// The counters that each packet of one direction adds to.
class PacketCounters {
 public:
  // The limit for one direction of a whole chain. A flow with more stays on the slow path.
  static constexpr std::size_t kMost = 7;

  void add_packets_to(CounterId id) { add(2 * static_cast<std::uint32_t>(id)); }
  void add_bytes_to(CounterId id) { add(2 * static_cast<std::uint32_t>(id) + 1); }

  // The rest is for the engine. This calls `add(id, amount)` for each counter.
  void share_out(NicCount count, auto add) const {
    for (std::size_t i = 0; i < std::min<std::size_t>(size_, kMost); ++i) {
      add(CounterId{codes_[i] / 2}, codes_[i] % 2 == 0 ? count.packets : count.bytes);
    }
  }
  bool has_too_many() const { return size_ > kMost; }
  std::uint64_t hash() const {
    std::uint64_t hash = size_;
    for (const std::uint32_t code : codes_) hash = (hash + code) * 0x9e37'79b9'7f4a'7c15;
    return hash;
  }
  friend bool operator==(const PacketCounters&, const PacketCounters&) = default;

 private:
  void add(std::uint32_t code) {
    if (size_ < kMost) codes_[size_] = code;
    ++size_;
  }

  std::array<std::uint32_t, kMost> codes_{};
  std::uint32_t size_ = 0;
};

// The counters that a chain adds a flow's packets to, by direction.
using CounterSet = std::array<PacketCounters, 2>;

}  // namespace flowshift
