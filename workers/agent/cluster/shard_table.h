// What one host of a cluster is to each shard.
#pragma once

#include <vector>

#include "workers/agent/cluster/options.h"
#include "workers/nf/types.h"

namespace flowshift {

struct ClusterShard {
  enum class Phase : std::uint8_t {
    kElsewhere,
    kArriving,  // Until the former owner's grant.
    kServed,
    kLeaving,  // It is still served.
    kLeft,     // The new owner may yet need its flows, and the grant.
  };
  // A walk that its table needs; see PassiveFlows::Leftovers.
  enum class Sweep : std::uint8_t { kNone, kPurge, kAdopt, kAdoptAsFresh };

  bool is_served() const { return phase == Phase::kServed || phase == Phase::kLeaving; }
  bool is_adopted() const { return sweep != Sweep::kAdopt && sweep != Sweep::kAdoptAsFresh; }
  // Whether to apply records that `host` sent under `epoch`. Records from before a host lost the
  // shard are ignored, even if the host has got the shard back since.
  bool takes_flows_from(HostRun host, std::uint64_t epoch) const {
    if (phase == Phase::kArriving) return host == former;
    const bool is_source = host == owner ? epoch >= since : host == former && !has_heard_owner;
    return is_standby && !is_served() && is_source;
  }
  // The host whose stream must bring a full copy, or 0.
  HostRun source() const {
    if (phase == Phase::kArriving) return former;
    return is_standby && former == 0 ? owner : 0;
  }

  // As the map has them.
  HostRun owner = 0;
  HostRun former = 0;
  std::vector<HostRun> standbys;
  std::uint64_t since = 0;
  bool is_standby = false;

  Phase phase = Phase::kElsewhere;
  Sweep sweep = Sweep::kNone;
  bool has_copy = false;  // However old.
  std::uint8_t copy_number = 0;

  // These start anew with each `since`.
  HostRun copied_from = 0;  // Its stream has brought a full copy, and every change since.
  bool has_heard_owner = false;
};

using ShardTable = std::vector<ClusterShard>;

ShardSet shards_where(const ShardTable& table, auto condition) {
  ShardSet shards;
  for (std::size_t shard = 0; shard < table.size(); ++shard)
    shards[shard] = std::invoke(condition, table[shard]);
  return shards;
}

inline ShardSet shards_in(const ShardTable& table, ClusterShard::Phase phase) {
  return shards_where(table, [&](const ClusterShard& shard) { return shard.phase == phase; });
}

}  // namespace flowshift
