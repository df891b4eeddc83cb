#include "workers/live/router/link.h"

#include <bit>

namespace flowshift {

Prefix4 read_prefix(const PortConfig& port, const std::string& text) {
  PrefixSet prefixes;
  try {
    prefixes.add(text);
  } catch (const std::invalid_argument& error) {
    throw PortError(port, error.what());
  }
  if (prefixes.ipv4.empty()) throw PortError(port, "'" + text + "' is not IPv4");
  return prefixes.ipv4.front();
}

Link::Link(const Port& port) : mac(port.mac()), checks_source(port.config().check_source) {
  const PortConfig& config = port.config();
  const std::size_t slash = config.address.find('/');
  if (slash == std::string::npos) throw PortError(config, "needs an address such as 10.0.0.1/24");
  address = read_host(config, config.address.substr(0, slash));
  subnet.mask = read_prefix(config, "0.0.0.0" + config.address.substr(slash)).mask;
  subnet.network = Be32{address.value() & subnet.mask.value()};
  for (const std::string& text : config.proxy_arp)
    proxied.ipv4.push_back(read_prefix(config, text));
  for (const auto& [to, via] : config.routes) {
    if (!via.empty()) next_hops.push_back(read_host(config, via));
  }
}

void describe_routes(const Port& port, PortTraits& traits) {
  traits.is_routed = true;
  traits.networks.ipv4 = {Link(port).subnet};
  for (const auto& [to, via] : port.config().routes) {
    const Prefix4 prefix = read_prefix(port.config(), to);
    // VPNs write the default route as two halves, and no site is larger than a /8.
    if (std::popcount(prefix.mask.raw()) < 8) {
      traits.has_default_route = true;
    } else {
      traits.networks.ipv4.push_back(prefix);
    }
  }
}

}  // namespace flowshift
