#include "workers/agent/cluster/map_check.h"

#include <fmt/core.h>

#include <set>
#include <stdexcept>

#include "workers/engine/cluster/host_routes.h"

namespace flowshift {
namespace {

void require_of_map(bool holds, const std::string& fault) {
  if (!holds) throw std::invalid_argument("the cluster map " + fault);
}

void check_hosts(const v1::ClusterMap& map, std::size_t ports) {
  require_of_map(std::cmp_less_equal(map.hosts_size(), kMaxHosts), "has too many hosts");
  std::set<std::uint64_t> runs{0};
  for (const v1::ClusterMap::Host& host : map.hosts()) {
    require_of_map(runs.insert(host.run()).second,
                   "gives " + host.name() + " a `run` that is 0, or that another host has too");
    const auto is_mac = [](const std::string& mac) { return mac.size() == sizeof(MacAddress); };
    require_of_map(
        std::cmp_equal(host.macs_size(), ports) && std::ranges::all_of(host.macs(), is_mac),
        fmt::format("must give {} an Ethernet address for each of {} ports", host.name(), ports));
  }
}

}  // namespace

void check_cluster_map(const v1::ClusterMap& map, std::size_t shards, std::size_t ports) {
  check_hosts(map, ports);
  require_of_map(std::cmp_equal(map.shards_size(), shards),
                 fmt::format("has {} shards, and this host has {}", map.shards_size(), shards));
  const auto is_live = [&](std::uint32_t host) {
    return std::cmp_less(host, map.hosts_size()) &&
           map.hosts(static_cast<int>(host)).state() == v1::ClusterMap::Host::STATE_LIVE;
  };
  std::set<std::uint64_t> moves;
  for (const v1::ClusterMap::Shard& shard : map.shards()) {
    const auto is_other = [&](std::uint32_t host) {
      return is_live(host) && host != shard.owner();
    };
    require_of_map(is_live(shard.owner()), "gives a shard to a host that is not live");
    require_of_map(
        std::ranges::all_of(shard.standbys(), is_other) &&
            (!shard.has_former() || is_other(shard.former())),
        "names a standby or a former owner that is not live, or that is the shard's owner");
    require_of_map(shard.since() != 0 && shard.since() <= map.epoch(),
                   "has a shard whose `since` is 0, or is above the map's epoch");
    if (shard.has_former()) moves.insert(shard.since());
  }
  require_of_map(moves.size() <= 1, "has shard moves that began in different epochs");
}

}  // namespace flowshift
