// Sets of addresses and of ports, as rule headers need them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "workers/net/headers.h"

namespace flowshift::ids {

// A port or an address. IPv4 lies where IPv6 maps it, in ::ffff:0:0/96.
using Point = __uint128_t;

inline Point point_of(Be32 address) { return Point{0xffff} << 32U | address.value(); }
inline Point point_of(const Ipv6Address& address) {
  return Point{address.high.value()} << 64U | address.low.value();
}

struct Range {
  Point first;
  Point last;
};

constexpr Range kAllPorts{.first = 0, .last = 0xffff};
constexpr Range kAllAddresses{.first = 0, .last = ~Point{0}};

class RangeSet {
 public:
  RangeSet() = default;
  // They may overlap, and come in any order.
  explicit RangeSet(std::vector<Range> ranges) {
    std::ranges::sort(ranges, {}, &Range::first);
    for (const Range& range : ranges) {
      if (ranges_.empty() || (range.first != 0 && range.first - 1 > ranges_.back().last)) {
        ranges_.push_back(range);
      } else {
        ranges_.back().last = std::max(ranges_.back().last, range.last);
      }
    }
  }

  // Sorted, and with room between them.
  const std::vector<Range>& ranges() const { return ranges_; }

  bool contains(Point point) const {
    const auto found = std::ranges::lower_bound(ranges_, point, {}, &Range::last);
    return found != ranges_.end() && found->first <= point;
  }

  // What is left of `whole`, which holds this set.
  RangeSet complement(Range whole) const {
    RangeSet rest;
    for (const Range& range : ranges_) {
      if (range.first > whole.first) {
        rest.ranges_.push_back({.first = whole.first, .last = range.first - 1});
      }
      if (range.last == whole.last) return rest;
      whole.first = range.last + 1;
    }
    rest.ranges_.push_back(whole);
    return rest;
  }

  RangeSet without(std::vector<Range> unwanted) const {
    const RangeSet outside = complement(kAllAddresses);
    unwanted.insert(unwanted.end(), outside.ranges_.begin(), outside.ranges_.end());
    return RangeSet(std::move(unwanted)).complement(kAllAddresses);
  }

 private:
  std::vector<Range> ranges_;
};

}  // namespace flowshift::ids
