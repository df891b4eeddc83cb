#pragma once

#include "workers/base/random.h"
#include "workers/nf/steering.h"

namespace flowshift {

// A hash by which the controller checks that all hosts give each flow the same shard. It is looser
// than Steering::agrees_with(), which also requires that one engine can take over another's tables.
inline std::uint64_t digest_of(const Steering& steering) {
  std::uint64_t digest = steering.shards() + std::uint64_t{steering.has_whole_addresses()};
  // Without groups, no address has a part of its own in a shard.
  if (!steering.is_grouped()) return digest;
  const auto add = [&](std::uint64_t word) { digest = Random(digest ^ word).next(); };
  for (const PrefixSet* set : {&steering.grouped_addresses(), &steering.divided_addresses()}) {
    for (const auto& [network, mask] : set->ipv4)
      add(std::uint64_t{network.raw()} << 32U | mask.raw());
    for (const auto& [network, mask] : set->ipv6) {
      for (const Be64 half : {network.high, network.low, mask.high, mask.low}) add(half.raw());
    }
  }
  const auto add_fronts = [&](const auto& fronts) {
    for (std::size_t number = 0; number < fronts.size(); ++number) {
      const auto& [address, port] = fronts[number].endpoint;
      add(std::uint64_t{folded(address)} << 16U | port.raw());
    }
  };
  add_fronts(steering.services().fronts<Be32>());
  add_fronts(steering.services().fronts<Ipv6Address>());
  return digest;
}

}  // namespace flowshift
