// Rules, compiled and sorted by when they must be tried.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "modules/ids/matcher.h"
#include "modules/ids/rule.h"

namespace flowshift::ids {

struct RuleSet {
  // Throws BadRule if Vectorscan refuses the patterns.
  explicit RuleSet(std::vector<Rule> all);

  Workspace make_workspace() const;

  const Matcher& stream_from(Role sender) const { return streams[static_cast<int>(sender)]; }

  // False if no rule in `segments` can match, which spares most traffic a second scan.
  bool has_segment_rules(Ports ports) const {
    return segment_sources[ports.source.value()] || segment_destinations[ports.destination.value()];
  }

  std::vector<Rule> rules;
  // Of all the rules in their order, and of each.
  std::uint32_t fingerprint = 0;
  std::unordered_set<std::uint32_t> fingerprints;

  // Rules with patterns.
  std::array<Matcher, 2> streams;
  Matcher segments;  // TCP rules that are anchored, or ask about single packets.
  Matcher datagrams;
  std::bitset<65536> segment_sources;
  std::bitset<65536> segment_destinations;

  // Rules without.
  std::vector<RuleNumber> header_only;
  std::vector<RuleNumber> for_each_segment;
  std::vector<RuleNumber> for_each_datagram;
  std::bitset<256> flags_of_interest;  // To some rule in `for_each_segment`.

  bool drops_segments = false;  // Some rule drops a TCP segment, and not its connection.
};

}  // namespace flowshift::ids
