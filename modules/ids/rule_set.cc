#include "modules/ids/rule_set.h"

#include <functional>
#include <set>
#include <string>

#include "modules/ids/rule_parser.h"

namespace flowshift::ids {
namespace {

std::vector<RuleNumber> those(const std::vector<Rule>& rules,
                              const std::function<bool(const Rule&)>& is_wanted) {
  std::vector<RuleNumber> numbers;
  for (RuleNumber number = 0; number < rules.size(); ++number) {
    if (is_wanted(rules[number])) numbers.push_back(number);
  }
  return numbers;
}

// Null stands for every port.
std::bitset<65536> union_of(const std::set<const RangeSet*>& port_sets) {
  std::vector<Range> ranges;
  for (const RangeSet* set : port_sets) {
    if (set == nullptr) return std::bitset<65536>().set();
    ranges.insert(ranges.end(), set->ranges().begin(), set->ranges().end());
  }
  const RangeSet merged(std::move(ranges));
  std::bitset<65536> ports;
  for (std::size_t port = 0; port < ports.size(); ++port) ports[port] = merged.contains(port);
  return ports;
}

}  // namespace

RuleSet::RuleSet(std::vector<Rule> all) : rules(std::move(all)) {
  for (const Rule& rule : rules) {
    fingerprint = fingerprint_of(std::to_string(rule.fingerprint), fingerprint);
    fingerprints.insert(rule.fingerprint);
  }
  for (const Role role : {Role::kClient, Role::kServer}) {
    const auto is_for_stream = [&](const Rule& rule) { return rule.is_for_stream_from(role); };
    streams[static_cast<int>(role)] = {Matcher::Mode::kStream, rules, those(rules, is_for_stream)};
  }
  const auto is_for_datagrams = [](const Rule& rule) { return rule.transport != Transport::kTcp; };
  datagrams = {Matcher::Mode::kBlock, rules, those(rules, is_for_datagrams)};

  const std::vector<RuleNumber> segment_rules = those(rules, [](const Rule& rule) {
    return rule.covers(Transport::kTcp) && !rule.patterns.empty() &&
           (rule.needs_packet() || rule.is_anchored());
  });
  segments = {Matcher::Mode::kBlock, rules, segment_rules};
  std::set<const RangeSet*> sources;
  std::set<const RangeSet*> destinations;
  for (const RuleNumber number : segment_rules) {
    const Rule& rule = rules[number];
    const bool by_destination = rule.destination.ports != nullptr;
    const RangeSet* ports = (by_destination ? rule.destination : rule.source).ports.get();
    if (by_destination || rule.is_bidirectional) destinations.insert(ports);
    if (!by_destination || rule.is_bidirectional) sources.insert(ports);
  }
  segment_sources = union_of(sources);
  segment_destinations = union_of(destinations);

  header_only = those(rules, &Rule::is_header_only);
  const auto is_for_each_packet = [](const Rule& rule) {
    return rule.patterns.empty() && !rule.is_header_only();
  };
  drops_segments = std::ranges::any_of(rules, &Rule::drops_one_segment);
  for (const RuleNumber number : those(rules, is_for_each_packet)) {
    const Rule& rule = rules[number];
    if (is_for_datagrams(rule)) for_each_datagram.push_back(number);
    if (!rule.covers(Transport::kTcp)) continue;
    for_each_segment.push_back(number);
    for (std::size_t flags = 0; flags < flags_of_interest.size(); ++flags) {
      if (!rule.tcp_flags || rule.tcp_flags->admits(flags)) flags_of_interest.set(flags);
    }
  }
}

Workspace RuleSet::make_workspace() const {
  Workspace workspace(rules.size());
  for (const Matcher& stream : streams) stream.equip(workspace);
  segments.equip(workspace);
  datagrams.equip(workspace);
  return workspace;
}

}  // namespace flowshift::ids
