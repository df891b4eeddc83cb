// Finds the rules without a fast pattern that may apply to a packet, by its addresses and ports. So
// a list of many thousands of addresses costs one search.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "modules/ids/match/candidates.h"
#include "modules/ids/rules/rule.h"

namespace flowshift::ids {

class HeaderIndex {
 public:
  HeaderIndex() = default;
  HeaderIndex(std::span<const Rule> rules, std::span<const RuleNumber> chosen);

  // Adds at least those whose header admits `heading`.
  void find(const Heading& heading, Candidates& found) const;

 private:
  // Sorted, they are a binary tree whose root is in the middle.
  struct Interval {
    Range range;
    Point highest;  // In its subtree.
    std::uint32_t list;
  };
  using Intervals = std::vector<Interval>;

  static Point note_highest(std::span<Interval> intervals);
  void find_in(std::span<const Interval> intervals, Point point, Candidates& found) const;

  // Of source address, destination address, source port and destination port.
  std::array<Intervals, 4> by_part_;
  std::vector<std::vector<RuleNumber>> lists_;
  std::vector<RuleNumber> for_any_header_;
};

}  // namespace flowshift::ids
