#pragma once

#include <fmt/core.h>

#include "workers/nf/setup.h"

namespace flowshift::nat {

// Which addresses a NAT hides, and which it owns. Reads the arguments `inside` and `addresses`.
struct Realms {
  explicit Realms(const Setup& setup)
      : inside(ipv4_prefixes(setup.arguments().required("inside"))),
        outside(ipv4_prefixes(setup.arguments().required("addresses"))),
        hidden_earlier_(setup.hidden_so_far()) {
    const Argument addresses = setup.arguments().required("addresses");
    for (const Prefix4& owned : outside.ipv4) {
      for (const Prefix4& hidden : inside.ipv4) {
        if (!hidden.overlaps(owned)) continue;
        addresses.refuse(fmt::format("{} overlaps the inside prefix {}", to_string(owned.network),
                                     to_string(hidden.network)));
      }
    }
    if (hidden_earlier_.overlaps_ipv4(outside)) {
      addresses.refuse(
          "these addresses are in the 'inside' of an earlier nat in the chain, which would never "
          "get to translate them; put this nat first");
    }
    refuse_earlier_balancer(setup);
  }

  // An earlier nat of the chain keeps the hosts that both have inside.
  bool hides(Be32 address) const {
    return inside.contains(address) && !hidden_earlier_.contains(address);
  }

  PrefixSet inside;
  PrefixSet outside;

 private:
  static PrefixSet ipv4_prefixes(const Argument& argument) {
    PrefixSet prefixes = argument.prefixes();
    if (!prefixes.ipv6.empty()) argument.refuse("nat translates IPv4 only");
    return prefixes;
  }

  // Answers run backwards, so the nat would meet a backend's before it has the virtual address.
  void refuse_earlier_balancer(const Setup& setup) const {
    const std::vector<FunctionConfig>& functions = setup.chain().functions;
    const auto balancer = std::ranges::find(functions, "loadbalancer", &FunctionConfig::type);
    if (std::ranges::count(balancer, functions.end(), "nat", &FunctionConfig::type) == 0) return;
    for (const auto& [front, member] : setup.served_so_far()) {
      const Be32 shared = inside.contains(member.address) ? member.address : front.address;
      if (!inside.contains(shared) && !outside.contains(shared)) continue;
      setup.arguments().refuse(fmt::format(
          "must come before the loadbalancer, since both translate {}", to_string(shared)));
    }
  }

  PrefixSet hidden_earlier_;
};

}  // namespace flowshift::nat
