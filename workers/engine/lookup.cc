#include "workers/engine/lookup.h"

#include <algorithm>
#include <array>

namespace flowshift {

Lookup::Lookup(Fabric& fabric, CoreId self, Executor& executor)
    : fabric_(&fabric),
      io_(fabric.station(self).io),
      executor_(&executor),
      stats_(&fabric.station(self).stats) {}

void Lookup::resolve(Batch packets, Nanos now) {
  io_->account(Work::kLookup, packets.size());
  std::array<Hint, kBatch> hints;
  const bool prefetched = fabric_->config.prefetch;
  if (prefetched) prefetch(packets, hints.data());

  const Millis now_ms = to_millis(now);
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    const auto [flow, direction] =
        find(packet, prefetched ? hints[i] : Hint{.hash = hash_of(packet)});
    packet.flow = flow;
    if (flow == nullptr) [[unlikely]]
      continue;
    flow->last_seen = now_ms;
    packet.chain = flow->chain;
    packet.direction = direction;
    packet.priority = flow->priority;
  }
}

inline std::uint64_t Lookup::hash_of(const Packet& packet) const {
  return visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
    return fabric_->hasher(tuple, packet.layout.protocol);
  });
}

// A lookup waits for memory twice: for the bucket, then for the entry. Taking each step for the
// whole batch lets those waits overlap, across shards as well.
inline void Lookup::prefetch(Batch packets, Hint* hints) const {
  for (std::size_t i = 0; i < packets.size(); ++i) {
    hints[i].hash = hash_of(*packets[i]);
    hints[i].bucket = &fabric_->shard(packets[i]->shard).table.bucket_of(hints[i].hash);
    __builtin_prefetch(hints[i].bucket);
  }
  const FlowMemory& memory = fabric_->memory;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Flow* flow = hints[i].likely = FlowTable::likely_flow(memory, *hints[i].bucket, hints[i].hash);
    if (flow == nullptr) continue;
    __builtin_prefetch(flow, 1);
    // The state of a flow that runs elsewhere is left in that core's cache.
    const Route& route = fabric_->shard(packets[i]->shard).route;
    if (slice_of(hints[i].hash) >= route.threshold) memory.prefetch_state(*flow);
  }
}

inline FlowTable::Match Lookup::find(const Packet& packet, const Hint& hint) {
  if (hint.likely != nullptr) [[likely]] {
    const auto direction = visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
      return hint.likely->match(tuple, packet.layout.protocol);
    });
    if (direction) [[likely]]
      return {.flow = hint.likely, .direction = *direction};
  }
  return search_or_open(packet, hint.hash);
}

FlowTable::Match Lookup::search_or_open(const Packet& packet, std::uint64_t hash) {
  FlowTable::Match match = visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
    return fabric_->shard(packet.shard).table.find(tuple, packet.layout.protocol, hash);
  });
  if (match.flow == nullptr) {
    const Verdict verdict = open(packet, hash, match.flow);
    if (verdict != Verdict::kForward) executor_->drop(packet, verdict);
  }
  return match;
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
