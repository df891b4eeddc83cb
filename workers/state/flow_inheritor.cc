#include "workers/state/flow_inheritor.h"

#include "workers/state/record_reader.h"

namespace flowshift {

FlowInheritor::FlowInheritor(SharedState& shared_state, LogWriter& logs, FormerLayout layout)
    : shared_state_(&shared_state), importer_(shared_state, logs, std::move(layout)) {
  for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
    shared_state.shard(shard).table.for_each(
        [&](Flow& flow) { importer_.resumer().discard(0, shard, flow); });
  }
}

void FlowInheritor::add(std::string_view records, Nanos age) {
  const FlowResumer& resumer = importer_.resumer();
  FlowStore& store = *shared_state_->store;
  const Millis now = to_millis(shared_state_->core_context(0).io->flow_time());
  for_each_record(records, resumer.layout(), [&](RecordView view) {
    const FlowRecord record = view.record();
    const Flow theirs = record.to_flow(now, age);
    const ShardId shard = resumer.shard_of_keys(theirs);
    if (Flow* known = resumer.find(shard, theirs)) resumer.discard(0, shard, *known);
    if (record.has(FlowRecord::kHasEnded)) return;
    FunctionSet taken;
    Flow* const flow =
        importer_.adopt({.flow = theirs, .states = view.states(), .is_passive = true}, taken);
    if (flow == nullptr) return;
    // Such a flow could stand in the way of a later one, whose port it has been given.
    if (!is_translated_alike(*flow, theirs)) {
      resumer.discard(0, shard, *flow);
    } else if (record.has(FlowRecord::kIsPassive) && store.may_have_passive_flows) {
      store.changes[shard].make_passive(store.memory.number_of(*flow), 0);
    }
  });
  // Now, and not while packets wait for this worker to start.
  for (ChangeList& list : store.changes) list.clear();
}

// The importer has counted each flow as often as it came.
Inheritance FlowInheritor::tally(std::uint64_t offered) const {
  Inheritance tally;
  importer_.add_to(tally);
  tally.kept = 0;
  for (std::size_t shard = 0; shard < shared_state_->config.shards; ++shard)
    tally.kept += shared_state_->shard(shard).table.size();
  tally.ended = offered - std::min(offered, tally.kept);
  return tally;
}

}  // namespace flowshift
