#include "workers/nf/port_sides.h"

#include <algorithm>
#include <ranges>

namespace flowshift {

PortSides::PortSides(const Config& config, const PrefixSet& inside) : ports_(config.ports) {
  if (!are_known()) return;
  is_wire() ? choose_on_wires(config) : choose_by_routes(inside);
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    if (const PortSide side = ports_[port].side; side != PortSide::kDefault) {
      outside_[port] = side == PortSide::kOutside;
    }
  }
}

// The first of a pair is inside, unless either says otherwise. A port's first pair counts.
void PortSides::choose_on_wires(const Config& config) {
  const auto pair_up = [&](std::size_t first, std::size_t second) {
    if (first == second || std::max(first, second) >= ports_.size()) return;
    outside_[first] =
        ports_[first].side == PortSide::kOutside || ports_[second].side == PortSide::kInside;
    outside_[second] = !outside_[first];
  };
  pair_up(0, 1);
  for (const ChainConfig& chain : std::views::reverse(config.chains)) {
    if (!chain.ports.empty()) pair_up(chain.ports.front(), chain.ports.back());
  }
}

void PortSides::choose_by_routes(const PrefixSet& inside) {
  const auto leads_inside = [&](const PortTraits& port) {
    return !port.has_default_route && (inside.ipv4.empty() || inside.overlaps_ipv4(port.networks));
  };
  const bool has_default = std::ranges::any_of(ports_, &PortTraits::has_default_route);
  const bool has_inside_port = std::ranges::any_of(ports_, leads_inside);
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    if (!has_default && (inside.ipv4.empty() || !has_inside_port)) {
      outside_[port] = port != 0;
    } else if (has_inside_port) {
      outside_[port] = !leads_inside(ports_[port]);
    } else {
      // Only the default route leads to the inside hosts.
      outside_[port] = !ports_[port].has_default_route;
    }
  }
}

}  // namespace flowshift
