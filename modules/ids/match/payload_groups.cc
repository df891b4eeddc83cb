#include "modules/ids/match/payload_groups.h"

#include <array>
#include <set>

namespace flowshift::ids {
namespace {

constexpr std::size_t kFewPorts = 64;
// Each group repeats the rules for all ports, and takes time to compile. So only these busiest
// ports get their own, and the other ports that rules name share one.
constexpr auto kBusyPorts = std::to_array<std::uint16_t>({80, 443});

// The server's ports that a rule is for, or nothing if they are many.
std::optional<std::set<std::uint16_t>> few_server_ports(const Rule& rule, Role sender) {
  std::set<std::uint16_t> ports;
  for (const Party* party : {&rule.source, &rule.destination}) {
    const bool is_server = (party == &rule.source) == (sender == Role::kServer);
    if (!is_server && !rule.is_bidirectional) continue;
    if (!party->ports) return std::nullopt;
    for (const Range& range : party->ports->ranges()) {
      if (ports.size() + (range.last - range.first) >= kFewPorts) return std::nullopt;
      for (Point port = range.first; port <= range.last; ++port) ports.insert(port);
    }
  }
  return ports;
}

PayloadGroup group_of(std::span<const PayloadGroups::Member> members) {
  Prefilter::Literals anywhere;
  Prefilter::Literals near_start;
  std::vector<RuleNumber> unfiltered;
  for (const auto& [rule, literal] : members) {
    if (literal == nullptr) {
      unfiltered.push_back(rule);
    } else {
      (literal->is_near_start() ? near_start : anywhere)[*literal].push_back(rule);
    }
  }
  return {.anywhere = Prefilter(anywhere),
          .near_start = Prefilter(near_start),
          .unfiltered = std::move(unfiltered)};
}

}  // namespace

PayloadGroups::PayloadGroups(std::span<const Rule> rules, std::span<const Member> members,
                             Role sender)
    : group_of_port_(65536) {
  // For all ports, for each busy one, and for the others that are named.
  std::array<std::vector<Member>, kBusyPorts.size() + 2> lists;
  for (const Member& member : members) {
    const auto ports = few_server_ports(rules[member.rule], sender);
    if (!ports) lists[0].push_back(member);
    std::set<std::size_t> groups;
    for (const std::uint16_t port : ports.value_or(std::set<std::uint16_t>())) {
      group_of_port_[port] = std::ranges::find(kBusyPorts, port) - kBusyPorts.begin() + 1;
      groups.insert(group_of_port_[port]);
    }
    for (const std::size_t group : groups) lists[group].push_back(member);
  }
  for (std::vector<Member>& list : lists) {
    if (!groups_.empty() && !list.empty())
      list.insert(list.end(), lists[0].begin(), lists[0].end());
    groups_.push_back(group_of(list));
  }
}

void PayloadGroups::equip(ScanScratch& scratch) const {
  for (const PayloadGroup& group : groups_) {
    group.anywhere.equip(scratch);
    group.near_start.equip(scratch);
  }
}

}  // namespace flowshift::ids
