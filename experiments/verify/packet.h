#pragma once

#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "experiments/verify/digest.h"
#include "experiments/verify/flow.h"

namespace flowshift::verify {

// All that is kept of a captured packet.
struct Packet {
  Digest content;  // Of everything that the device must leave alone.
  std::uint64_t timestamp_ns;
  FlowId flow;
  bool later_fragment;
  bool opens_connection;
};

using Packets = std::span<const Packet>;

// A packet's place in its capture.
using Position = std::uint32_t;
constexpr Position kNowhere = std::numeric_limits<Position>::max();

// The positions of each flow's packets, in capture order.
class PositionsByFlow {
 public:
  // `items` has an element with a `flow` for each packet.
  template <typename Items>
  PositionsByFlow(const Items& items, FlowId flows) : starts_(flows + 1), positions_(items.size()) {
    for (const auto& item : items) ++starts_[item.flow];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Position at = items.size(); at-- > 0;) positions_[--starts_[items[at].flow]] = at;
  }

  std::span<const Position> operator[](FlowId flow) const {
    return std::span(positions_).subspan(starts_[flow], starts_[flow + 1] - starts_[flow]);
  }

 private:
  std::vector<Position> starts_;
  std::vector<Position> positions_;
};

}  // namespace flowshift::verify
