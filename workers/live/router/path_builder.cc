#include "workers/live/router/path_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "workers/net/flow_key.h"

namespace flowshift {
namespace {

constexpr std::size_t kMostHops = 256;

struct Candidate {
  std::uint8_t number;
  unsigned weight;
};

// Rendezvous hashing: when a hop comes or goes, no flow moves between the others.
std::vector<std::uint8_t> fill_buckets(const std::vector<NextHop>& hops,
                                       const std::vector<Candidate>& candidates) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  std::vector<std::uint8_t> buckets;
  for (std::uint64_t bucket = 0; bucket < Path::kBuckets; ++bucket) {
    const auto score = [&](const Candidate& candidate) {
      const auto& [address, link] = hops[candidate.number].gateway;
      std::uint64_t hash = bucket << 16U | link.number();
      for (const Be64 half : {address.high, address.low})
        hash = mix(hash + kOdd, kOdd) ^ half.raw();
      const double draw = static_cast<double>(mix(mix(hash, kOdd), kOdd) >> 11U) + 0.5;
      return candidate.weight / -std::log(draw * 0x1p-53);
    };
    buckets.push_back(std::ranges::max(candidates, {}, score).number);
  }
  return buckets;
}

}  // namespace

BuiltPath path_for(const RouteTarget& target, const KernelLinks& links,
                   const std::set<Neighbour>& dead_gateways) {
  auto path = std::make_unique<Path>(Path{.kind = target.kind});
  std::vector<Candidate> all;
  std::vector<Candidate> alive;
  for (const RouteTarget::Hop& hop : target.hops) {
    const std::optional<PortVlan> link = links.link_of(hop.device);
    const KernelLinks::Device* device = link ? links.device_of(*link) : nullptr;
    if (!link || device == nullptr || all.size() == kMostHops) continue;
    const Neighbour gateway{
        .address = hop.gateway ? std::bit_cast<Ipv6Address>(*hop.gateway) : Ipv6Address{},
        .link = *link};
    all.push_back({.number = static_cast<std::uint8_t>(all.size()), .weight = hop.weight});
    if (links.is_running(*link) && !dead_gateways.contains(gateway)) alive.push_back(all.back());
    path->hops.push_back({.gateway = gateway,
                          .source = device->mac,
                          .mtu = std::min(device->mtu, target.mtu),
                          .is_on_link = !hop.gateway});
  }
  if (!all.empty()) path->first = path->hops.front();
  if (target.kind != Path::Kind::kForward) return {.path = std::move(path), .is_alive = true};
  // A route through a tunnel of the kernel's must not give way to one that leaves in the clear.
  if (all.empty()) return {.path = std::make_unique<Path>(), .is_alive = true};

  path->mtu = std::ranges::min(path->hops, {}, &NextHop::mtu).mtu;
  if (all.size() > 1) path->buckets = fill_buckets(path->hops, alive.empty() ? all : alive);
  return {.path = std::move(path), .is_alive = !alive.empty()};
}

}  // namespace flowshift
