#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "workers/nf/context.h"
#include "workers/nf/setup.h"

namespace flowshift::firewall {

// Some ports and VLANs.
class Zone {
 public:
  void add(PortVlan first, PortVlan last) { ranges_.emplace_back(first, last); }
  void add(const Zone& other) {
    ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  }

  bool contains(PortVlan place) const {
    return std::ranges::any_of(
        ranges_, [&](const auto& range) { return range.first <= place && place <= range.second; });
  }
  bool may_contain(const Exits& exits) const {
    return exits.known().empty() ||
           std::ranges::any_of(exits.known(), [&](PortVlan each) { return contains(each); });
  }
  bool surely_contains(const Exits& exits) const {
    return !exits.known().empty() &&
           std::ranges::all_of(exits.known(), [&](PortVlan each) { return contains(each); });
  }

 private:
  std::vector<std::pair<PortVlan, PortVlan>> ranges_;
};

// Tells where a flow comes from and goes to. Reads the argument `zones`.
class Zones {
 public:
  explicit Zones(const Setup& setup);

  // For a list of zones, ports and VLANs. Throws ConfigError.
  Zone named(const Argument& names) const;
  std::string name_of(PortVlan place) const;
  std::size_t port_count() const { return std::max<std::size_t>(ports_.size(), 1); }

  // `source` is the one that the packet was received with.
  PortVlan entry_of(const Packet& packet, const AnyAddress& source) const;
  // For a packet that comes by `entry` and has this tuple after translation, or a service's front
  // in place of its member. They are unknown if it has no route, or no mapping in a nat.
  template <typename Address>
  Exits exits_of(const Context& context, Packet packet, PortVlan entry,
                 const Tuple<Address>& tuple) const;

 private:
  Zone port_named(const Argument& name) const;
  std::optional<PortVlan> by_address(const AnyAddress& address) const;

  const Inside* inside_;
  const Steering* steering_;
  std::vector<PortTraits> ports_;
  bool is_live_;
  std::vector<std::pair<PortVlan, PrefixSet>> subnets_;  // For a replay.
  std::map<std::string, Zone> zones_;
};

}  // namespace flowshift::firewall
