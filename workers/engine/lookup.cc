#include "workers/engine/lookup.h"

#include <algorithm>
#include <array>

namespace flowshift {

Lookup::Lookup(Fabric& fabric, CoreId self, Executor& executor)
    : fabric_(&fabric),
      io_(fabric.station(self).io),
      executor_(&executor),
      stats_(&fabric.station(self).stats) {}

bool Lookup::resolve(Batch packets, Nanos now) {
  io_->account(Work::kLookup, packets.size());
  const bool prefetch = fabric_->config.prefetch;
  bool all_stay = prefetch && guess_flows(packets);

  const Millis now_ms = to_millis(now);
  const FlowEntries entries = fabric_->memory.entries();
  for (Packet* packet : packets) {
    if (!prefetch) [[unlikely]]
      guess_flow(*packet);
    if (!confirm_guess(*packet) && !search_or_open(*packet)) [[unlikely]] {
      all_stay = false;
      continue;
    }
    Flow& flow = *packet->flow;
    // The state of a flow that runs elsewhere is left in that core's cache.
    if (prefetch &&
        (all_stay || slice_of(flow.id) >= fabric_->shard(packet->shard).route.threshold)) {
      entries.prefetch_state(flow);
    }
    flow.last_seen = now_ms;
    packet->chain = flow.chain;
    packet->priority = flow.priority;
  }
  return all_stay;
}

inline std::uint64_t Lookup::hash_of(const Packet& packet, FlowHasher hasher) {
  return visit_tuple(packet.data, packet.layout,
                     [&](const auto& tuple) { return hasher(tuple, packet.layout.protocol); });
}

// A lookup waits for memory twice: for the bucket, then for the entry. Taking each step for the
// whole batch lets those waits overlap, across shards as well.
[[gnu::noinline]] bool Lookup::guess_flows(Batch packets) const {
  struct Probe {
    std::uint64_t hash;
    const FlowIndex::Bucket* bucket;
  };
  std::array<Probe, kBatch> probes;
  const FlowHasher hasher = fabric_->hasher;
  const Shard* const shards = &fabric_->shard(0);
  unsigned leaving = 0;
  for (Probe* probe = probes.data(); const Packet* packet : packets) {
    const Shard& shard = shards[packet->shard];
    const std::uint64_t hash = hash_of(*packet, hasher);
    const FlowIndex::Bucket* bucket = &shard.table.bucket_of(hash);
    __builtin_prefetch(bucket);
    *probe++ = {.hash = hash, .bucket = bucket};
    leaving |= shard.route.stays_on_owner() ? 0U : 1U;
  }

  const FlowEntries entries = fabric_->memory.entries();
  for (const Probe* probe = probes.data(); Packet* packet : packets) {
    const auto [hash, bucket] = *probe++;
    Flow* flow = packet->flow = FlowTable::likely_flow(entries, *bucket, hash);
    prefetch_far(flow);
  }
  return leaving == 0;
}

// The same for one packet, to measure what prefetching gains.
[[gnu::noinline]] void Lookup::guess_flow(Packet& packet) const {
  const std::uint64_t hash = hash_of(packet, fabric_->hasher);
  packet.flow = FlowTable::likely_flow(fabric_->memory.entries(),
                                       fabric_->shard(packet.shard).table.bucket_of(hash), hash);
}

// Takes only the usual cases: an IPv4 packet like its flow's first, or the answer to one.
inline bool Lookup::confirm_guess(Packet& packet) {
  const Flow* flow = packet.flow;
  const Layout& layout = packet.layout;
  if (flow == nullptr || layout.network != Network::kIpv4 || flow->network != Network::kIpv4 ||
      flow->protocol != layout.protocol) [[unlikely]] {
    return false;
  }
  const TupleWords tuple(header_at<Ipv4Header>(packet.data + layout.network_offset).source,
                         layout.ports);
  if (tuple.equals(flow->ipv4.key)) {
    packet.direction = Direction::kForward;
    return true;
  }
  packet.direction = Direction::kReply;
  return tuple.answers(flow->ipv4.alias);
}

[[gnu::noinline]] bool Lookup::search_or_open(Packet& packet) {
  const std::uint64_t hash = hash_of(packet, fabric_->hasher);
  const auto [flow, direction] = visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
    return fabric_->shard(packet.shard).table.find(tuple, packet.layout.protocol, hash);
  });
  packet.flow = flow;
  packet.direction = direction;
  if (flow != nullptr) return true;
  const Verdict verdict = open(packet, hash, packet.flow);
  if (verdict != Verdict::kForward) executor_->drop(packet, verdict);
  return verdict == Verdict::kForward;
}

Verdict Lookup::open(const Packet& packet, std::uint64_t hash, Flow*& opened) {
  io_->account(Work::kOpen, 1);
  const ChainSet& chains = fabric_->chains;
  const auto chain = chains.chain_for(packet);
  if (!chain) return Verdict::kNoChain;
  const auto number = fabric_->memory.take_flow();
  if (!number) return Verdict::kFlowLimit;

  Flow& flow = fabric_->memory.flow(*number);
  visit_tuple(packet.data, packet.layout, [&](const auto& tuple) { flow.set_key(tuple); });
  flow.protocol = packet.layout.protocol;
  flow.network = packet.layout.network;
  flow.chain = *chain;
  flow.priority = chains.has_priority(packet);
  flow.id = hash;

  FlowTable& table = fabric_->shard(packet.shard).table;
  Opening opening(executor_->context(), packet, flow, table, chains.steering());
  Verdict verdict = chains[*chain].open(opening, flow);
  if (verdict == Verdict::kForward && !table.insert(*number)) {
    chains[*chain].close(packet.shard, flow, opening);
    verdict = Verdict::kFlowLimit;
  }
  if (verdict != Verdict::kForward) {
    fabric_->memory.give_back(*number);
    return verdict;
  }
  if (flow.timeout == 0) flow.timeout = to_millis(fabric_->config.flow_timeout);
  stats_->flows.add();
  opened = &flow;
  return verdict;
}

}  // namespace flowshift
