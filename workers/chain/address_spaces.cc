#include "workers/chain/address_spaces.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

#include "workers/net/line.h"

namespace flowshift {
namespace {

constexpr std::size_t kMostVlanItems = 4096;

struct TagRange {
  std::uint16_t first;
  std::uint16_t last;
};

// "7" or "10-19".
std::optional<TagRange> tag_range(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto first = LineId::tag_in(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : LineId::tag_in(text.substr(dash + 1));
  if (!first || !last || *first > *last) return std::nullopt;
  return TagRange{.first = *first, .last = *last};
}

// The outer tags and the inner ones.
std::pair<TagRange, TagRange> vlans_in(const std::string& written, const ConfigPath& path) {
  constexpr TagRange kNone{.first = 0, .last = 0};
  constexpr TagRange kAny{.first = 0, .last = LineId::kTagMask};
  std::string item = written;
  std::erase(item, ' ');
  if (strcasecmp(item.c_str(), "untagged") == 0) return {kNone, kNone};
  if (strcasecmp(item.c_str(), "all") == 0) return {kAny, kAny};
  const std::size_t dot = item.find('.');
  const auto outer = tag_range(item.substr(0, dot));
  const auto inner = dot == std::string::npos ? kNone : tag_range(item.substr(dot + 1));
  if (outer && inner) return {*outer, *inner};
  throw ConfigError(path, fmt::format("expected a VLAN from 1 to 4094, a range such as 10-19, two "
                                      "tags such as 100.7, 'untagged' or 'all', not '{}'",
                                      written));
}

}  // namespace

AddressSpaces::AddressSpaces(const Config& config) {
  declare_ports(config);
  std::size_t items = 0;
  for (std::size_t i = 0; i < config.address_spaces.size(); ++i) {
    const AddressSpaceConfig& declared = config.address_spaces[i];
    const ConfigPath path = ConfigPath() / "address_spaces" / i / "vlans";
    items += declared.vlans.size();
    if (items > kMostVlanItems) {
      throw ConfigError(
          path, fmt::format("at most {} VLANs or ranges may be listed in all", kMostVlanItems));
    }
    declare_vlans(declared.vlans, path);
    ignores_sessions_ = ignores_sessions_ || declared.all_pppoe_sessions;
  }
  // A routed hop changes tags, so a reply comes with another one than its request.
  if (std::ranges::any_of(config.ports, &PortTraits::is_routed)) {
    vlan_rules_.clear();
    declare_vlans({"all"}, {});
  }
  for (std::size_t port = 0; port < untagged_.size(); ++port) {
    untagged_[port] = resolve({.port = static_cast<std::uint16_t>(port)});
  }
}

void AddressSpaces::join_ports(std::uint8_t a, std::uint8_t b) {
  const std::uint8_t ours = lowest_port_[a % lowest_port_.size()];
  const std::uint8_t theirs = lowest_port_[b % lowest_port_.size()];
  const std::uint8_t higher = std::max(ours, theirs);
  const std::uint8_t lower = std::min(ours, theirs);
  std::ranges::replace(lowest_port_, higher, lower);
}

void AddressSpaces::declare_ports(const Config& config) {
  std::iota(lowest_port_.begin(), lowest_port_.end(), 0);
  std::array<bool, AddressSpace::kPorts> is_named{};
  const auto join_all = [&](const std::vector<std::uint8_t>& ports) {
    for (const std::uint8_t port : ports) {
      join_ports(ports.front(), port);
      is_named[port % is_named.size()] = true;
    }
  };
  for (const AddressSpaceConfig& declared : config.address_spaces) join_all(declared.ports);

  const bool is_routed = std::ranges::any_of(config.ports, &PortTraits::is_routed);
  is_single_ = is_routed && std::ranges::count(is_named, true) == 0;
  if (!is_routed && config.ports.size() == 2) join_all({0, 1});
  for (const ChainConfig& chain : config.chains) {
    if (!is_routed) join_all(chain.ports);
  }

  std::vector<std::uint8_t> others;
  for (std::size_t port = 0; port < is_named.size(); ++port) {
    if (!is_named[port]) others.push_back(port);
  }
  join_all(others);
}

void AddressSpaces::declare_vlans(const std::vector<std::string>& items, const ConfigPath& path) {
  std::optional<VlanRule> first;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const auto [outer, inner] = vlans_in(items[i], path / i);
    if (!first) first = VlanRule{.same_as_outer = outer.first, .same_as_inner = inner.first};
    VlanRule rule = *first;
    rule.first_inner = inner.first;
    rule.last_inner = inner.last;
    vlan_rules_.resize(LineId::kTagMask + 1);
    for (unsigned tag = outer.first; tag <= outer.last; ++tag) {
      std::vector<VlanRule>& rules = vlan_rules_[tag];
      const auto next =
          std::ranges::lower_bound(rules, rule.first_inner, {}, &VlanRule::last_inner);
      if (next != rules.end() && next->first_inner <= rule.last_inner) {
        throw ConfigError(path / i,
                          fmt::format("'{}' overlaps VLANs that are listed already", items[i]));
      }
      rules.insert(next, rule);
    }
  }
}

AddressSpace AddressSpaces::of_tagged(const Packet& packet) const {
  AddressSpace space = AddressSpace::of(packet.frame());
  space.port = packet.port;
  return resolve(space);
}

AddressSpace AddressSpaces::resolve(AddressSpace as_received) const {
  AddressSpace space = as_received;
  if (space.is_unknown != 0) return space;
  space.port = lowest_port_[space.port];
  if (ignores_sessions_ && space.has_more_tags == 0) space.session = 0;
  if (vlan_rules_.empty()) return space;

  const std::uint16_t inner = space.inner_vlan;
  const std::vector<VlanRule>& rules = vlan_rules_[space.outer_vlan];
  const auto rule = std::ranges::lower_bound(rules, inner, {}, &VlanRule::last_inner);
  if (rule != rules.end() && rule->first_inner <= inner) {
    space.outer_vlan = rule->same_as_outer;
    space.inner_vlan = rule->same_as_inner;
  }
  return space;
}

}  // namespace flowshift
