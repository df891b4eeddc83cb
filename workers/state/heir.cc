#include "workers/state/heir.h"

#include <utility>

#include <numeric>

#include "workers/engine/synthetic_packet.h"

namespace flowshift {
namespace {

Context first_context(Fabric& fabric) {
  Station& station = fabric.station(0);
  return {0, *station.io, station.stats.named.data(), station.log};
}

}  // namespace

std::vector<FormerPort> ports_of(const Fabric& fabric) {
  std::vector<FormerPort> ports;
  for (const PortTraits& port : fabric.config.ports) {
    ports.push_back(
        {.name = port.name, .is_outside = fabric.chains.sides().is_outside(ports.size())});
  }
  return ports;
}

// Ports go by name, or else by their place.
Heir::Heir(Fabric& fabric, LogWriter& logs, const Lineage& lineage,
           std::span<const FormerPort> ports)
    : fabric_(&fabric),
      logs_(&logs),
      lineage_(&lineage),
      context_(first_context(fabric)),
      lost_(lineage.former().size()) {
  std::iota(port_numbers_.begin(), port_numbers_.end(), 0);
  const std::vector<PortTraits>& now = fabric.config.ports;
  for (std::size_t i = 0; i < std::min(ports.size(), port_numbers_.size()); ++i) {
    const auto namesake = std::ranges::find(now, ports[i].name, &PortTraits::name);
    if (!ports[i].name.empty() && namesake != now.end()) port_numbers_[i] = namesake - now.begin();
    has_same_sides_ = has_same_sides_ &&
                      ports[i].is_outside == fabric.chains.sides().is_outside(port_numbers_[i]);
  }
}

Inheritance Heir::tally() const {
  Inheritance tally = tally_;
  for (std::size_t chain = 0; chain < lost_.size(); ++chain) {
    const ChainShape& shape = lineage_->former()[chain];
    for (std::size_t i = 0; i < shape.functions.size(); ++i) {
      if (lost_[chain][i]) tally.lost_state.insert(shape.name + '/' + shape.functions[i].name);
    }
  }
  return tally;
}

AddressSpace Heir::space_of(const Flow& former) const {
  if (Lines::is_line(former)) return {};
  AddressSpace space = former.space;
  if (space.is_unknown == 0) space.port = port_numbers_[space.port];
  return fabric_->chains.spaces().resolve(space);
}

FunctionSet Heir::adopt(const Flow& former, const TcpHistory& history, const std::byte* states) {
  FunctionSet taken;
  const bool is_kept = take_in(former, history, states, taken);
  ++(is_kept ? tally_.kept : tally_.ended);
  if (const auto& successor = lineage_->of_chain(former.chain); successor && is_kept) {
    lost_[former.chain] |= successor->changed & ~taken;
  }
  if (fabric_->station(0).is_log_behind()) logs_->drain();
  return taken;
}

bool Heir::take_in(const Flow& former, const TcpHistory& history, const std::byte* states,
                   FunctionSet& taken) {
  const auto& successor = lineage_->of_chain(former.chain);
  if (!successor || fabric_->chains[successor->id].takes_lines() != Lines::is_line(former))
    return false;
  const Steering& steering = fabric_->chains.steering();
  const AddressSpace space = space_of(former);
  const auto [shard, id] = former.visit_key([&](const auto& key) {
    return std::pair(steering.shard_of(key),
                     flow_id_of(fabric_->hasher(key, former.protocol, space)));
  });
  FlowTable& table = fabric_->shard(shard).table;
  const bool is_taken = former.visit_key(
      [&](const auto& key) { return table.find(key, former.protocol, space).flow != nullptr; });
  const auto number = is_taken ? std::nullopt : fabric_->memory.take_flow();
  if (!number) return false;

  Flow& flow = fabric_->memory.flow(*number);
  former.visit_key([&](const auto& key) { flow.set_key(key); });
  flow.protocol = former.protocol;
  flow.network = former.network;
  flow.chain = successor->id;
  flow.priority = former.priority;
  flow.space = space;
  flow.id = id;
  flow.began_inside = former.began_inside && has_same_sides_;
  flow.has_reply = former.has_reply;
  fabric_->memory.annex(*number).tcp = history;
  flow.last_seen = former.last_seen;
  flow.last_sequence = former.last_sequence;

  const SyntheticPacket first = flow.visit_key(
      [&, at = shard](const auto& key) { return SyntheticPacket(key, flow.protocol, at); });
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
