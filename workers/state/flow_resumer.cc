#include "workers/state/flow_resumer.h"

#include <numeric>

#include "workers/flow/table_keys.h"
#include "workers/nf/synthetic_packet.h"

namespace flowshift {

FormerLayout FormerLayout::of(const SharedState& shared_state) {
  FormerLayout layout;
  for (ChainShape& chain : shapes_of(shared_state.chains)) layout.add(std::move(chain));
  for (const PortTraits& port : shared_state.config.ports) {
    const bool is_outside = shared_state.chains.sides().is_outside(layout.ports.size());
    layout.ports.push_back({.name = port.name, .is_outside = is_outside});
  }
  return layout;
}

void FormerLayout::add(ChainShape chain) {
  std::size_t& end = sizes.emplace_back();
  for (const StateShape& each : chain.functions) end = std::max(end, each.offset + each.size);
  chains.push_back(std::move(chain));
}

// Ports go by name, or else by their place.
FlowResumer::FlowResumer(SharedState& shared_state, FormerLayout layout)
    : shared_state_(&shared_state),
      layout_(std::move(layout)),
      chain_map_(layout_.chains, shared_state.chains) {
  std::iota(port_numbers_.begin(), port_numbers_.end(), 0);
  const std::vector<FormerPort>& ports = layout_.ports;
  const std::vector<PortTraits>& now = shared_state.config.ports;
  for (std::size_t i = 0; i < std::min(ports.size(), port_numbers_.size()); ++i) {
    const auto namesake = std::ranges::find(now, ports[i].name, &PortTraits::name);
    if (!ports[i].name.empty() && namesake != now.end()) port_numbers_[i] = namesake - now.begin();
    has_same_sides_ &=
        ports[i].is_outside == shared_state.chains.sides().is_outside(port_numbers_[i]);
  }
}

const ChainMap::NextChain* FlowResumer::chain_for(const Flow& former) const {
  const auto& successor = chain_map_.of_chain(former.chain);
  if (!successor || shared_state_->chains[successor->id].takes_lines() != Lines::is_line(former))
    return nullptr;
  // On another port, the same tags are another subscriber's.
  const std::vector<std::uint8_t>& ports = shared_state_->config.chains[successor->id].ports;
  const Lines& lines = shared_state_->chains.steering().lines();
  return Lines::is_line(former) && !lines.reaches(former, ports) ? nullptr : &*successor;
}

std::optional<ShardId> FlowResumer::shard_for(const Flow& former) const {
  if (chain_for(former) == nullptr) return std::nullopt;
  return shard_of_keys(former);
}

ShardId FlowResumer::shard_of_keys(const Flow& former) const {
  const Steering& steering = shared_state_->chains.steering();
  return former.network == Network::kIpv4 ? steering.shard_of(former.ipv4.key, former.ipv4.alias)
                                          : steering.shard_of(former.ipv6_key);
}

AddressSpace FlowResumer::space_of(const Flow& former) const {
  if (Lines::is_line(former)) return {};
  AddressSpace space = former.space;
  if (space.is_unknown != 0) return AddressSpace::unknown();
  space.port = port_numbers_[space.port];
  return shared_state_->chains.spaces().resolve(space);
}

void FlowResumer::prefetch(ShardId shard, const Flow& former) const {
  const FlowIndex::View index = shared_state_->shard(shard).table.index_view();
  const AddressSpace space = space_of(former);
  const auto prefetch_key = [&](const auto& key) {
    __builtin_prefetch(
        &index.bucket_of(FlowIndex::tag_of(shared_state_->hasher(key, former.protocol, space))));
  };
  former.visit_key(prefetch_key);
  if (former.network == Network::kIpv4) prefetch_key(former.ipv4.alias);
}

Flow* FlowResumer::find(ShardId shard, const Flow& former) const {
  return former.visit_key([&](const auto& key) {
    return shared_state_->shard(shard).table.find(key, former.protocol, space_of(former)).flow;
  });
}

bool FlowResumer::fill(CoreId core, ShardId shard, const Former& former, const ShardKeys& keys,
                       Flow& flow, FunctionSet& taken) const {
  const Flow& old = former.flow;
  const ChainMap::NextChain* const successor = chain_for(old);
  if (successor == nullptr) return false;
  flow.protocol = old.protocol;
  flow.network = old.network;
  flow.chain = successor->id;
  flow.priority = old.priority;
  flow.space = space_of(old);
  flow.began_inside = old.began_inside && has_same_sides_;
  flow.has_reply = old.has_reply;
  flow.last_seen = old.last_seen;
  flow.last_sequence = old.last_sequence;
  const SyntheticPacket first = old.visit_key([&](const auto& key) {
    flow.set_key(key);
    flow.id = flow_id_of(shared_state_->hasher(key, flow.protocol, flow.space));
    return SyntheticPacket(key, flow.protocol, shard);
  });

  const Context muted = shared_state_->muted_context(core);
  Resumption resumption{
      .source = former.source, .port_numbers = port_numbers_, .former = &old, .muted = &muted};
  Opening opening(former.is_passive ? muted : shared_state_->context(core), first.packet(), flow,
                  keys, shared_state_->chains.steering(), nullptr, &resumption);
  return first.packet().layout.is_ip() &&
         shared_state_->chains[flow.chain].resume(opening, flow, successor->inherited_states,
                                                  former.states, taken) == Verdict::kForward;
}

Flow* FlowResumer::insert(CoreId core, ShardId shard, const Former& former,
                          FunctionSet& taken) const {
  FlowMemory& memory = shared_state_->memory;
  FlowTable& table = shared_state_->shard(shard).table;
  // A table that an earlier release filled has to fit whole, so any flow may take from the reserve.
  const auto number = find(shard, former.flow) != nullptr ? std::nullopt : memory.take_flow();
  if (!number) return nullptr;
  Flow& flow = memory.flow(*number);
  memory.annex(*number).tcp = {};
  if (fill(core, shard, former, TableKeys(table), flow, taken)) {
    if (table.insert(*number)) return &flow;
    const Context context =
        former.is_passive ? shared_state_->muted_context(core) : shared_state_->context(core);
    Closing closing(context, shard, flow, Ending::kRefused,
                    shared_state_->core_context(core).io->time_of_day());
    shared_state_->chains[flow.chain].close(closing, flow);
  }
  memory.give_back(*number);
  return nullptr;
}

void FlowResumer::discard(CoreId core, ShardId shard, Flow& flow) const {
  Closing closing(shared_state_->muted_context(core), shard, flow, Ending::kShutdown,
                  shared_state_->core_context(core).io->time_of_day());
  shared_state_->chains[flow.chain].close(closing, flow);
  shared_state_->shard(shard).table.erase(flow);
}

}  // namespace flowshift
