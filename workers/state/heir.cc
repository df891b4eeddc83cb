#include "workers/state/heir.h"

#include <algorithm>

#include "workers/state/stand_in.h"

namespace flowshift {
namespace {

std::optional<Bequest> bequest_for(const StateShape& wanted, std::span<const StateShape> former) {
  const auto found = std::ranges::find(former, wanted.name, &StateShape::name);
  if (found == former.end() || found->version != wanted.version) return std::nullopt;
  return Bequest{.former_index = static_cast<std::size_t>(found - former.begin()),
                 .offset = found->offset,
                 .size = found->size,
                 .has_same_arguments = found->arguments == wanted.arguments};
}

Context first_context(Fabric& fabric) {
  Station& station = fabric.station(0);
  return {0, *station.io, station.stats.named.data(), station.log};
}

}  // namespace

std::vector<ChainShape> shapes_of(const ChainSet& chains) {
  std::vector<ChainShape> shapes;
  shapes.reserve(chains.size());
  for (std::size_t i = 0; i < chains.size(); ++i) {
    shapes.push_back({.name = chains[i].name(), .functions = chains[i].shapes()});
  }
  return shapes;
}

Heir::Heir(Fabric& fabric, LogWriter& logs, std::span<const ChainShape> former)
    : fabric_(&fabric), logs_(&logs), context_(first_context(fabric)) {
  const std::vector<ChainShape> own = shapes_of(fabric.chains);
  for (const ChainShape& chain : former) {
    std::optional<Successor>& successor = successors_.emplace_back();
    const auto namesake = std::ranges::find(own, chain.name, &ChainShape::name);
    if (namesake == own.end()) continue;
    successor = Successor{.chain = static_cast<ChainId>(namesake - own.begin())};
    for (const StateShape& function : namesake->functions) {
      successor->bequests.push_back(bequest_for(function, chain.functions));
    }
  }
}

FunctionSet Heir::adopt(const Flow& former, const std::byte* states) {
  FunctionSet taken;
  ++(take_in(former, states, taken) ? tally_.kept : tally_.ended);
  if (fabric_->station(0).is_log_behind()) logs_->drain();
  return taken;
}

bool Heir::take_in(const Flow& former, const std::byte* states, FunctionSet& taken) {
  const std::optional<Successor>& successor = successors_[former.chain];
  if (!successor) return false;
  const Steering& steering = fabric_->chains.steering();
  const auto [shard, id] = former.visit_key([&](const auto& key) {
    return std::pair(steering.shard_of(key), fabric_->hasher(key, former.protocol));
  });
  FlowTable& table = fabric_->shard(shard).table;
  const bool is_taken = former.visit_key([&, hash = id](const auto& key) {
    return table.find(key, former.protocol, hash).flow != nullptr;
  });
  const auto number = is_taken ? std::nullopt : fabric_->memory.take_flow();
  if (!number) return false;

  Flow& flow = fabric_->memory.flow(*number);
  former.visit_key([&](const auto& key) { flow.set_key(key); });
  flow.protocol = former.protocol;
  flow.network = former.network;
  flow.chain = successor->chain;
  flow.priority = former.priority;
  flow.id = id;
  flow.last_seen = former.last_seen;
  flow.last_sequence = former.last_sequence;

  const StandIn first(flow, shard);
  const Chain& chain = fabric_->chains[flow.chain];
  Opening opening(context_, first.packet(), flow, table, steering);
  if (first.packet().layout.is_ip() &&
      chain.resume(opening, flow, successor->bequests, states, taken) == Verdict::kForward) {
    if (table.insert(*number))
      return flow.network != Network::kIpv4 || flow.ipv4.alias == former.ipv4.alias;
    chain.abandon(opening, flow);
  }
  fabric_->memory.give_back(*number);
  return false;
}

}  // namespace flowshift
