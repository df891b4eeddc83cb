#pragma once

#include <string>

#include "workers/live/port.h"
#include "workers/net/address.h"

namespace flowshift {

// The worker's place on the network of one port.
struct Link {
  // Throws PortError.
  explicit Link(const Port& port);

  // Whether it answers ARP for an address other than its own.
  bool proxies(Be32 other) const {
    return proxied.contains(other) ||
           (translated.contains(other) && std::ranges::count(next_hops, other) == 0);
  }
  // RFC 3021: the two smallest subnets have no such address.
  bool is_broadcast(Be32 other) const {
    return subnet.size() > 2 && other.raw() == (subnet.network.raw() | ~subnet.mask.raw());
  }

  MacAddress mac;
  Be32 address{};
  Prefix4 subnet{};
  PrefixSet proxied;
  PrefixSet translated;  // The addresses of NATs that hosts on this link may ask for.
  std::vector<Be32> next_hops;
  bool is_outside = false;
  bool checks_source;
};

// A host on one of the links.
struct Neighbour {
  Be32 address;
  PortId port;

  friend bool operator==(Neighbour, Neighbour) = default;
};

void describe_routes(const Port& port, PortTraits& traits);

// Each throws PortError unless the text is IPv4.
Prefix4 read_prefix(const PortConfig& port, const std::string& text);
inline Be32 read_host(const PortConfig& port, const std::string& text) {
  return read_prefix(port, text + "/32").network;
}

}  // namespace flowshift
