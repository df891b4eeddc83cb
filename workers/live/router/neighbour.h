#pragma once

#include <compare>
#include <string>
#include <tuple>

#include "workers/net/address.h"
#include "workers/nf/port_vlan.h"

namespace flowshift {

// Where either version of IP may stand, an IPv4 address is ::ffff:a.b.c.d (RFC 4291).
inline Ipv6Address widened(Be32 address) {
  return {.high = Be64{0}, .low = Be64{std::uint64_t{0xffff} << 32U | address.value()}};
}
inline Ipv6Address widened(const Ipv6Address& address) { return address; }
inline bool is_ipv4(const Ipv6Address& address) {
  return address.high == Be64{0} && address.low.value() >> 32U == 0xffff;
}
inline Be32 narrowed(const Ipv6Address& address) {
  return Be32{static_cast<std::uint32_t>(address.low.value())};
}

// A machine on one of the links.
struct Neighbour {
  Ipv6Address address;
  PortVlan link;

  std::string text() const {
    return is_ipv4(address) ? to_string(narrowed(address)) : to_string(address);
  }

  friend bool operator==(const Neighbour&, const Neighbour&) = default;
  friend std::strong_ordering operator<=>(const Neighbour& a, const Neighbour& b) {
    return std::tuple(a.link, a.address.high.value(), a.address.low.value()) <=>
           std::tuple(b.link, b.address.high.value(), b.address.low.value());
  }
};

}  // namespace flowshift
