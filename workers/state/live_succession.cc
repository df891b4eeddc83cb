#include "workers/state/live_succession.h"

#include <numeric>

#include "workers/flow/table_keys.h"
#include "workers/state/counts.h"

namespace flowshift {
namespace {

bool can_carry_in_place(const SharedState& former, const ChainSet& next) {
  const ChainSet& chains = former.chains;
  if (former.nic || !chains.steering().agrees_with(next.steering()) ||
      chains.spaces() != next.spaces())
    return false;
  const auto taking_over = ChainMap(shapes_of(chains), next).plan_take_overs(chains, next);
  return std::ranges::all_of(next.resuming_all_first(), [&](const std::string& name) {
    return std::ranges::count(taking_over, name) != 0;
  });
}

}  // namespace

StoreOffer offer_store_of(const SharedState& former) {
  return [&former](const ChainSet& next) {
    return can_carry_in_place(former, next) ? former.store : nullptr;
  };
}

LiveSuccession::LiveSuccession(SharedState& former, SharedState& next)
    : former_(&former),
      next_(&next),
      resumer_(next, FormerLayout::of(former)),
      images_(next.config.cores, std::vector<Flow>(next.chains.flow_size() / sizeof(Flow) + 2)),
      progress_(next.config.shards),
      shards_(next.config.shards) {
  std::iota(shards_.begin(), shards_.end(), 0);
  resumer_.chain_map().plan_take_overs(former.chains, next.chains);
  for (std::size_t chain = 0; chain < former.chains.size(); ++chain) {
    std::vector<Function*>& successors =
        successors_.emplace_back(former.chains[chain].steps().size());
    const auto& successor = resumer_.chain_map().of_chain(chain);
    for (std::size_t i = 0; successor && i < successor->inherited_states.size(); ++i) {
      const std::optional<InheritedState>& state = successor->inherited_states[i];
      if (state && state->is_taken_over)
        successors[state->former_index] = next.chains[successor->id].steps()[i].function;
    }
  }
  next.memory.prepare_marks();
  if (next.caches_actions()) next.memory.prepare_actions();
}

void LiveSuccession::begin() {
  former_->close_ended_flows();
  for (const ShardId shard : shards_) {
    FlowTable& table = former_->shard(shard).table;
    progress_[shard].left = table.size();
    next_->shard(shard).table.swap_flows_with(table);
  }
  for (std::size_t chain = 0; chain < successors_.size(); ++chain) {
    for (std::size_t i = 0; i < successors_[chain].size(); ++i) {
      if (Function* next_function = successors_[chain][i])
        next_function->take_over(*former_->chains[chain].steps()[i].function);
    }
  }
  next_->memory.switch_to(next_->entry_array, next_->caches_actions());
  next_->chains.succeed(former_->chains);
  carry_core_counts(*former_, *next_, resumer_.chain_map());
  next_->generation = former_->generation + 1;
  next_->carrier = this;
  next_->jobs.post(*this, shards_);
}

void LiveSuccession::carry_counts() const {
  carry_named_counts(*former_, *next_, resumer_.chain_map());
}

Inheritance LiveSuccession::finish() {
  next_->carrier = nullptr;
  next_->memory.end_move();
  carry_counts();
  Inheritance tally;
  for (const Progress& progress : progress_) {
    tally.kept += progress.kept;
    tally.ended += progress.ended;
  }
  return tally;
}

// A flow that gets another alias may make the walk miss others, so it goes round until none is
// left.
bool LiveSuccession::step(const ShardVisit& visit) {
  Progress& progress = progress_[visit.shard];
  if (progress.left == 0) return true;
  if (former_->core_context(visit.core).is_log_behind() ||
      next_->core_context(visit.core).is_log_behind()) {
    return false;
  }
  const FlowEntries entries = next_->memory.entries();
  std::array<Flow*, FlowIndex::kMostPerSegment> flows;
  std::size_t count = 0;
  progress.cursor = next_->shard(visit.shard).table.visit_segment(progress.cursor, [&](Flow& flow) {
    __builtin_prefetch(&next_->memory.marks(entries.number_of(flow)));
    if (flow.has_action()) __builtin_prefetch(&entries.action_of(flow));
    entries.prefetch_state(flow);
    flows[count++] = &flow;
  });
  for (Flow* flow : std::span(flows).first(count)) {
    if (flow->phase != FlowPhase::kEnded && next_->is_former(*flow))
      carry(visit.core, visit.shard, *flow);
  }
  return progress.left == 0;
}

// The new state is built apart, since the former functions may have to close the old.
void LiveSuccession::carry(CoreId core, ShardId shard, Flow& flow) {
  FlowTable& table = next_->shard(shard).table;
  if (flow.phase == FlowPhase::kContested) end(core, shard, table.rival_of(flow));
  former_->revoke_action(core, flow);

  const std::size_t size = next_->chains.flow_size();
  Flow& image = images_[core].front();
  std::memset(image.at(0), 0, size);
  const bool is_passive = next_->store->is_passive(flow);
  const FlowResumer::Former former{
      .flow = flow, .states = flow.at(Flow::kStateOffset), .is_passive = is_passive};
  FunctionSet taken;
  if (flow.phase == FlowPhase::kTentative ||
      !resumer_.fill(core, shard, former, TableKeys(table, &flow), image, taken)) {
    end(core, shard, flow);
    return;
  }
  close_former(core, shard, flow, taken);

  Progress& progress = progress_[shard];
  --progress.left;
  const std::uint32_t number = next_->memory.number_of(flow);
  FlowMarks& marks = next_->memory.marks(number);
  const std::uint8_t copy = marks.copy;
  marks.generation = next_->generation;
  const bool is_alike = is_translated_alike(image, flow);
  const bool fits =
      table.overwrite(flow, image, size, to_millis(next_->core_context(core).io->flow_time()));
  ++(fits && is_alike ? progress.kept : progress.ended);
  if (!fits) next_->core_context(core).note_ended_flow_in(shard);
  if (fits && is_passive) table.changes()->make_passive(number, copy);
}

void LiveSuccession::end(CoreId core, ShardId shard, Flow& flow) {
  Progress& progress = progress_[shard];
  --progress.left;
  // A handshake that has yet to replace a connection does not count as a flow.
  if (flow.phase != FlowPhase::kTentative) ++progress.ended;
  former_->revoke_action(core, flow);
  close_former(core, shard, flow, {});
  CoreContext& core_context = next_->core_context(core);
  next_->shard(shard).table.end_closed(flow, to_millis(core_context.io->flow_time()));
  core_context.note_ended_flow_in(shard);
}

void LiveSuccession::close_former(CoreId core, ShardId shard, Flow& flow,
                                  FunctionSet except) const {
  const std::span steps = former_->chains[flow.chain].steps();
  if (except.count() == steps.size()) return;
  const Nanos time = next_->core_context(core).io->time_of_day();
  for (std::size_t i = steps.size(); i-- != 0;) {
    if (except[i]) continue;
    Function* const next_function = successors_[flow.chain][i];
    Closing closing((next_function != nullptr ? next_ : former_)->context_for(core, flow), shard,
                    flow, Ending::kShutdown, time, next_->shard(shard).table.leaves_alias(flow));
    (next_function != nullptr ? next_function : steps[i].function)
        ->close(closing, flow.at(steps[i].offset));
  }
}

}  // namespace flowshift
