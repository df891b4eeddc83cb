// IP addresses and prefixes: text, and membership.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "workers/net/headers.h"

namespace flowshift {

std::string to_string(Be32 address);
std::string to_string(const Ipv6Address& address);

using AnyAddress = std::variant<Be32, Ipv6Address>;

template <typename Address>
struct Endpoint {
  Address address;
  Be16 port;

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

using Endpoint4 = Endpoint<Be32>;
using Endpoint6 = Endpoint<Ipv6Address>;

// Takes "192.0.2.1:80", "[2001:db8::1]:80", or a lone address, whose port is 0. Throws
// std::invalid_argument.
std::variant<Endpoint4, Endpoint6> parse_endpoint(std::string_view text);
// As parse_endpoint() takes it.
std::string to_string(const Endpoint4& endpoint);
std::string to_string(const Endpoint6& endpoint);

struct Prefix4 {
  Be32 network;
  Be32 mask;

  bool contains(Be32 address) const { return (address.raw() & mask.raw()) == network.raw(); }
  bool overlaps(Prefix4 other) const { return contains(other.network) || other.contains(network); }
  std::uint64_t size() const { return std::uint64_t{~mask.value()} + 1; }
  friend bool operator==(const Prefix4&, const Prefix4&) = default;
};

struct Prefix6 {
  Ipv6Address network;
  Ipv6Address mask;

  bool contains(const Ipv6Address& address) const {
    return (address.high.raw() & mask.high.raw()) == network.high.raw() &&
           (address.low.raw() & mask.low.raw()) == network.low.raw();
  }
  friend bool operator==(const Prefix6&, const Prefix6&) = default;
};

// A handful of prefixes, searched in turn.
struct PrefixSet {
  std::vector<Prefix4> ipv4;
  std::vector<Prefix6> ipv6;

  // Takes "10.0.0.0/8", "2001:db8::/32" or a lone address. Throws std::invalid_argument.
  void add(std::string_view text);
  // As add(), but it accepts host bits, as in "10.0.0.7/8".
  void add_subnet_of(std::string_view text);
  void add(const PrefixSet& other);

  friend bool operator==(const PrefixSet&, const PrefixSet&) = default;
  bool empty() const { return ipv4.empty() && ipv6.empty(); }
  bool overlaps_ipv4(const PrefixSet& other) const {
    return std::ranges::any_of(ipv4, [&](Prefix4 ours) {
      return std::ranges::any_of(other.ipv4, [&](Prefix4 theirs) { return ours.overlaps(theirs); });
    });
  }

  bool contains(Be32 address) const {
    return std::ranges::any_of(ipv4, [&](Prefix4 prefix) { return prefix.contains(address); });
  }
  bool contains(const Ipv6Address& address) const {
    return std::ranges::any_of(ipv6, [&](const auto& prefix) { return prefix.contains(address); });
  }
};

}  // namespace flowshift
