#include "modules/ids/match/header_index.h"

#include <map>

namespace flowshift::ids {
namespace {

// The share of all ports, or of all IPv4 addresses, that it holds.
double breadth_of(const RangeSet& set, bool is_of_ports) {
  double size = 0;
  for (const Range& range : set.ranges()) size += static_cast<double>(range.last - range.first) + 1;
  return size / (is_of_ports ? 0x1p16 : 0x1p32);
}

}  // namespace

// Each rule is filed under the narrowest part of its header.
HeaderIndex::HeaderIndex(std::span<const Rule> rules, std::span<const RuleNumber> chosen) {
  std::map<const RangeSet*, double> breadths;
  std::map<std::pair<std::size_t, const RangeSet*>, std::uint32_t> list_numbers;
  const auto file = [&](RuleNumber number, std::size_t part, const RangeSet* set) {
    const auto [list, is_new] = list_numbers.try_emplace({part, set}, lists_.size());
    if (is_new) {
      lists_.emplace_back();
      for (const Range& range : set->ranges()) {
        by_part_[part].push_back({.range = range, .list = list->second});
      }
    }
    lists_[list->second].push_back(number);
  };

  for (const RuleNumber number : chosen) {
    const Rule& rule = rules[number];
    const std::array sets{rule.source.addresses.get(), rule.destination.addresses.get(),
                          rule.source.ports.get(), rule.destination.ports.get()};
    std::optional<std::size_t> narrowest;
    for (std::size_t part = 0; part < sets.size(); ++part) {
      if (sets[part] == nullptr) continue;
      const auto [breadth, is_new] = breadths.try_emplace(sets[part]);
      if (is_new) breadth->second = breadth_of(*sets[part], part >= 2);
      if (!narrowest || breadth->second < breadths[sets[*narrowest]]) narrowest = part;
    }
    if (!narrowest) {
      for_any_header_.push_back(number);
      continue;
    }
    file(number, *narrowest, sets[*narrowest]);
    if (rule.is_bidirectional) file(number, *narrowest ^ 1U, sets[*narrowest]);
  }
  for (Intervals& intervals : by_part_) {
    std::ranges::sort(intervals, {}, [](const Interval& each) { return each.range.first; });
    note_highest(intervals);
  }
}

Point HeaderIndex::note_highest(std::span<Interval> intervals) {
  if (intervals.empty()) return 0;
  const std::size_t middle = intervals.size() / 2;
  return intervals[middle].highest =
             std::max({intervals[middle].range.last, note_highest(intervals.first(middle)),
                       note_highest(intervals.subspan(middle + 1))});
}

void HeaderIndex::find(const Heading& heading, Candidates& found) const {
  found.add(for_any_header_);
  find_in(by_part_[0], heading.source.address, found);
  find_in(by_part_[1], heading.destination.address, found);
  if (heading.source.port) find_in(by_part_[2], *heading.source.port, found);
  if (heading.destination.port) find_in(by_part_[3], *heading.destination.port, found);
}

void HeaderIndex::find_in(std::span<const Interval> intervals, Point point,
                          Candidates& found) const {
  while (!intervals.empty()) {
    const std::size_t middle = intervals.size() / 2;
    const Interval& root = intervals[middle];
    if (root.highest < point) return;
    if (root.range.first <= point) {
      if (point <= root.range.last) found.add(lists_[root.list]);
      find_in(intervals.subspan(middle + 1), point, found);
    }
    intervals = intervals.first(middle);
  }
}

}  // namespace flowshift::ids
