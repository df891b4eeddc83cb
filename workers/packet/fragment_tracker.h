#pragma once

#include <cstdint>
#include <vector>

#include "workers/packet/flow_key.h"
#include "workers/packet/parser.h"

namespace flowshift {

// Later fragments carry no ports. This gives them their first fragment's, so that a datagram stays
// with its flow. A fragment that comes before its first, or long after, keeps ports of zero.
class FragmentTracker {
 public:
  explicit FragmentTracker(FlowHasher hasher = FlowHasher()) : hasher_(hasher), recent_(kSlots) {}

  // Call it for each IP packet that is not Fragment::kWhole, with what parse() returned.
  void track(const std::uint8_t* frame, Layout& layout, std::uint32_t datagram_id);

 private:
  static constexpr std::size_t kWays = 4;
  static constexpr std::size_t kSlots = 4096 * kWays;

  struct Datagram {
    std::uint64_t fingerprint;
    Ports ports;
    std::uint8_t protocol;
    bool has_ports;
  };

  FlowHasher hasher_;
  std::vector<Datagram> recent_;  // Sets of kWays, each newest first.
};

}  // namespace flowshift
