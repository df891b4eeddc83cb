#include "modules/firewall/zones.h"

#include <fmt/core.h>

#include <charconv>

namespace flowshift::firewall {
namespace {

constexpr std::string_view kUntagged = "untagged";

std::optional<unsigned> vlan_in(std::string_view text) {
  if (text == kUntagged) return 0;
  unsigned vlan = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), vlan);
  const bool is_vlan = error == std::errc() && end == text.end() && vlan >= 1 && vlan <= 4094;
  return is_vlan ? std::optional(vlan) : std::nullopt;
}

}  // namespace

Zones::Zones(const Setup& setup)
    : inside_(&setup.inside()),
      steering_(&setup.steering()),
      ports_(setup.config().ports.empty() ? setup.config().replayed_ports : setup.config().ports),
      is_live_(!setup.config().ports.empty()) {
  for (std::size_t port = 0; port < ports_.size() && !is_live_; ++port) {
    for (const InterfaceConfig& interface : ports_[port].interfaces)
      subnets_.emplace_back(PortVlan(port, interface.vlan), interface.subnets());
  }
  const auto zones = setup.arguments().optional("zones");
  if (!zones) return;
  for (const auto& [name, members] : zones->entries()) {
    if (members.list().empty()) members.refuse("needs at least one port or VLAN");
    for (const Argument& member : members.list()) zones_[name].add(port_named(member));
  }
}

Zone Zones::named(const Argument& names) const {
  if (names.list().empty()) names.refuse("needs at least one zone, port or VLAN");
  Zone all;
  for (const Argument& name : names.list()) {
    const auto zone = zones_.find(name.text());
    all.add(zone != zones_.end() ? zone->second : port_named(name));
  }
  return all;
}

Zone Zones::port_named(const Argument& name) const {
  const std::string text = name.text();
  std::vector<std::string_view> known;
  Zone zone;
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    if (text != known.emplace_back(ports_[port].name)) continue;
    zone.add(PortVlan(port), PortVlan(port, PortVlan::kVlans - 1));
    return zone;
  }
  const std::size_t dot = text.rfind('.');
  const auto port = std::ranges::find(known, text.substr(0, dot));
  if (port == known.end()) {
    if (known.empty()) name.refuse("names a port, but the configuration has no 'ports'");
    for (const auto& [other, members] : zones_) known.push_back(other);
    name.refuse(unknown_name("zone or port", text, known));
  }
  const auto vlan = vlan_in(std::string_view(text).substr(dot + 1));
  if (!vlan)
    name.refuse(
        fmt::format("'{}' needs a VLAN from 1 to 4094, or 'untagged', after the dot", text));
  const PortVlan place(port - known.begin(), *vlan);
  zone.add(place, place);
  return zone;
}

std::string Zones::name_of(PortVlan place) const {
  if (place.port() >= ports_.size()) return {};
  const std::string& port = ports_[place.port()].name;
  return place.vlan() == 0 ? port : fmt::format("{}.{}", port, place.vlan());
}

PortVlan Zones::entry_of(const Packet& packet, const AnyAddress& source) const {
  const bool may_be_tagged = packet.layout.network_offset != sizeof(EthernetHeader);
  const unsigned vlan = may_be_tagged ? AddressSpace::of(packet.frame()).outer_vlan : 0;
  if (is_live_ || ports_.empty()) return PortVlan(packet.port, vlan);
  const PortVlan guess = by_address(source).value_or(PortVlan(0));
  return vlan == 0 ? guess : PortVlan(guess.port(), vlan);
}

template <typename Address>
Exits Zones::exits_of(const Context& context, Packet packet, PortVlan entry,
                      const Tuple<Address>& tuple) const {
  const Address destination =
      steering_->services()
          .first_member_of(Endpoint<Address>{tuple.destination, tuple.ports.destination})
          .value_or(tuple.destination);
  if (steering_->divided_addresses().contains(destination)) return {};
  packet.port = entry.port();
  const auto guess = is_live_ ? std::nullopt : by_address(destination);
  const Exits exits = guess ? Exits(*guess) : context.exits_for(packet, destination);
  if (exits.known().empty() || ports_.front().is_routed) return exits;
  // A wire keeps the tag, and turns back what an inside host sends to another by its outside name.
  const bool turns_back = !inside_->sides().is_outside(entry.port()) && is_live_ &&
                          destination != tuple.destination &&
                          inside_->prefixes().contains(destination);
  return Exits(turns_back ? entry : PortVlan(exits.known().front().port(), entry.vlan()));
}

template Exits Zones::exits_of(const Context&, Packet, PortVlan, const Tuple4&) const;
template Exits Zones::exits_of(const Context&, Packet, PortVlan, const Tuple6&) const;

// A capture does not say which port a packet took. So an address is on the port that has a route to
// it, or else on the first one of its side.
std::optional<PortVlan> Zones::by_address(const AnyAddress& address) const {
  const auto is_in = [&](const PrefixSet& prefixes) {
    return std::visit([&](const auto& each) { return prefixes.contains(each); }, address);
  };
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    if (!is_in(ports_[port].networks)) continue;
    const auto subnet = std::ranges::find_if(subnets_, [&](const auto& each) {
      return each.first.port() == port && is_in(each.second);
    });
    return subnet != subnets_.end() ? subnet->first : PortVlan(port);
  }
  const bool is_inside = is_in(inside_->prefixes());
  const auto is_on_its_side = [&](const PortTraits& port) {
    return is_inside ? port.side == PortSide::kInside
                     : port.side == PortSide::kOutside || port.has_default_route;
  };
  const auto port = std::ranges::find_if(ports_, is_on_its_side);
  if (port != ports_.end()) return PortVlan(port - ports_.begin());
  if (ports_.empty()) return std::nullopt;
  return PortVlan(is_inside ? 0 : ports_.size() - 1);
}

}  // namespace flowshift::firewall
