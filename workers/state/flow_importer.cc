#include "workers/state/flow_importer.h"

namespace flowshift {

FlowImporter::FlowImporter(SharedState& shared_state, LogWriter& logs, FormerLayout layout)
    : shared_state_(&shared_state),
      logs_(&logs),
      resumer_(shared_state, std::move(layout)),
      lost_(resumer_.layout().chains.size()) {}

Flow* FlowImporter::adopt(const FlowResumer::Former& former, FunctionSet& taken) {
  const std::optional<ShardId> shard = resumer_.shard_for(former.flow);
  Flow* const flow = shard ? resumer_.insert(0, *shard, former, taken) : nullptr;
  const bool is_kept = flow != nullptr && is_translated_alike(*flow, former.flow);
  ++(is_kept ? kept_ : ended_);
  const ChainId chain = former.flow.chain;
  if (const auto& successor = resumer_.chain_map().of_chain(chain); successor && is_kept) {
    lost_[chain] |= successor->changed & ~taken;
  }
  if (shared_state_->core_context(0).is_log_behind()) logs_->drain();
  return flow;
}

void FlowImporter::add_to(Inheritance& tally) const {
  tally.kept += kept_;
  tally.ended += ended_;
  for (std::size_t chain = 0; chain < lost_.size(); ++chain) {
    const ChainShape& shape = resumer_.layout().chains[chain];
    for (std::size_t i = 0; i < shape.functions.size(); ++i) {
      if (lost_[chain][i]) tally.lost_state.insert(shape.name + '/' + shape.functions[i].name);
    }
  }
}

}  // namespace flowshift
