#include "workers/state/flow_importer.h"

#include <utility>

#include <numeric>

#include "workers/flow/table_keys.h"
#include "workers/nf/synthetic_packet.h"

namespace flowshift {
namespace {

Context first_context(SharedState& shared_state) {
  CoreContext& core_context = shared_state.core_context(0);
  return {0, *core_context.io, core_context.stats.named.data(), core_context.log};
}

}  // namespace

std::vector<FormerPort> ports_of(const SharedState& shared_state) {
  std::vector<FormerPort> ports;
  ports.reserve(shared_state.config.ports.size());
  for (const PortTraits& port : shared_state.config.ports) {
    ports.push_back(
        {.name = port.name, .is_outside = shared_state.chains.sides().is_outside(ports.size())});
  }
  return ports;
}

// Ports go by name, or else by their place.
FlowImporter::FlowImporter(SharedState& shared_state, LogWriter& logs, const ChainMap& chain_map,
                           std::span<const FormerPort> ports)
    : shared_state_(&shared_state),
      logs_(&logs),
      chain_map_(&chain_map),
      context_(first_context(shared_state)),
      unread_counters_(shared_state.core_context(0).stats.named.size()),
      muted_(0, *shared_state.core_context(0).io, unread_counters_.data(), unread_log_),
      lost_(chain_map.former().size()) {
  std::iota(port_numbers_.begin(), port_numbers_.end(), 0);
  const std::vector<PortTraits>& now = shared_state.config.ports;
  for (std::size_t i = 0; i < std::min(ports.size(), port_numbers_.size()); ++i) {
    const auto namesake = std::ranges::find(now, ports[i].name, &PortTraits::name);
    if (!ports[i].name.empty() && namesake != now.end()) port_numbers_[i] = namesake - now.begin();
    has_same_sides_ =
        has_same_sides_ &&
        ports[i].is_outside == shared_state.chains.sides().is_outside(port_numbers_[i]);
  }
}

Inheritance FlowImporter::tally() const {
  Inheritance tally = tally_;
  for (std::size_t chain = 0; chain < lost_.size(); ++chain) {
    const ChainShape& shape = chain_map_->former()[chain];
    for (std::size_t i = 0; i < shape.functions.size(); ++i) {
      if (lost_[chain][i]) tally.lost_state.insert(shape.name + '/' + shape.functions[i].name);
    }
  }
  return tally;
}

AddressSpace FlowImporter::space_of(const Flow& former) const {
  if (Lines::is_line(former)) return {};
  AddressSpace space = former.space;
  if (space.is_unknown == 0) space.port = port_numbers_[space.port];
  return shared_state_->chains.spaces().resolve(space);
}

FunctionSet FlowImporter::adopt(const Flow& former, const TcpHistory& history,
                                const std::byte* states) {
  FunctionSet taken;
  const bool is_kept = take_in(former, history, states, taken);
  ++(is_kept ? tally_.kept : tally_.ended);
  if (const auto& successor = chain_map_->of_chain(former.chain); successor && is_kept) {
    lost_[former.chain] |= successor->changed & ~taken;
  }
  if (shared_state_->core_context(0).is_log_behind()) logs_->drain();
  return taken;
}

bool FlowImporter::take_in(const Flow& former, const TcpHistory& history, const std::byte* states,
                           FunctionSet& taken) {
  const auto& successor = chain_map_->of_chain(former.chain);
  if (!successor || shared_state_->chains[successor->id].takes_lines() != Lines::is_line(former))
    return false;
  const Steering& steering = shared_state_->chains.steering();
  const AddressSpace space = space_of(former);
  const ShardId shard = former.network == Network::kIpv4
                            ? steering.shard_of(former.ipv4.key, former.ipv4.alias)
                            : steering.shard_of(former.ipv6_key);
  const FlowId id = flow_id_of(former.visit_key(
      [&](const auto& key) { return shared_state_->hasher(key, former.protocol, space); }));
  FlowTable& table = shared_state_->shard(shard).table;
  const bool is_taken = former.visit_key(
      [&](const auto& key) { return table.find(key, former.protocol, space).flow != nullptr; });
  // A table that an earlier release filled has to fit whole, so any flow may take from the reserve.
  const auto number = is_taken ? std::nullopt : shared_state_->memory.take_flow();
  if (!number) return false;

  Flow& flow = shared_state_->memory.flow(*number);
  former.visit_key([&](const auto& key) { flow.set_key(key); });
  flow.protocol = former.protocol;
  flow.network = former.network;
  flow.chain = successor->id;
  flow.priority = former.priority;
  flow.space = space;
  flow.id = id;
  flow.began_inside = former.began_inside && has_same_sides_;
  flow.has_reply = former.has_reply;
  shared_state_->memory.annex(*number).tcp = history;
  flow.last_seen = former.last_seen;
  flow.last_sequence = former.last_sequence;

  const SyntheticPacket first =
      flow.visit_key([&](const auto& key) { return SyntheticPacket(key, flow.protocol, shard); });
  const Chain& chain = shared_state_->chains[flow.chain];
  const TableKeys keys(table);
  Resumption resumption{.port_numbers = port_numbers_, .former = &former, .muted = &muted_};
  Opening opening(context_, first.packet(), flow, keys, steering, nullptr, &resumption);
  if (first.packet().layout.is_ip() && chain.resume(opening, flow, successor->inherited_states,
                                                    states, taken) == Verdict::kForward) {
    if (table.insert(*number))
      return flow.network != Network::kIpv4 || flow.ipv4.alias == former.ipv4.alias;
    chain.abandon(opening, flow);
  }
  shared_state_->memory.give_back(*number);
  return false;
}

}  // namespace flowshift
