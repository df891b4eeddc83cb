#include "workers/engine/slow_path/lookup.h"

#include "workers/base/stagger.h"

namespace flowshift {

Lookup::Lookup(SharedState& shared_state, CoreId self, Executor& executor)
    : shared_state_(&shared_state),
      self_(self),
      shortest_timeout_(to_millis(shared_state.chains.shortest_timeout())),
      io_(shared_state.core_context(self).io),
      channel_(shared_state.nic ? &shared_state.nic->channel(self) : nullptr),
      sharder_(shared_state),
      established_(shared_state.chains),
      slow_(shared_state, self, executor) {}

bool Lookup::confirm_guess(Packet& packet, Flow* flow, Millis now) const {
  if (flow == nullptr || shared_state_->is_former(*flow)) return false;
  shared_state_->revoke_action(self_, *flow);
  if (now - flow->last_seen > shortest_timeout_) return false;
  const std::optional<Direction> direction = established_.direction_of(packet, *flow);
  if (!direction) return false;
  attach(packet, *flow, *direction);
  flow->last_seen = now;
  return true;
}

bool Lookup::resolve_by_hash(Batch packets, Nanos now, bool run_here) {
  io_->account(Work::kLookup, packets.size());
  io_->flow_times(packets, now, times_.data());
  const bool found_all = resolve_staggered(packets, run_here);
  if (!run_here && shared_state_->tasks.empty()) prefetch_own_states(packets);
  return found_all;
}

// A lookup waits for memory twice: for the bucket, and then for the entry.
bool Lookup::resolve_staggered(Batch packets, bool run_here) {
  const Shard* const shards = &shared_state_->shard(0);
  const FlowEntries entries = shared_state_->memory.entries();
  std::array<const FlowIndex::Bucket*, kBatch> buckets;
  std::array<Flow*, kBatch> guesses;
  bool found_all = true;

  const auto locate = [&](std::size_t i) {
    const Packet& packet = *packets[i];
    const FlowIndex::View index = shards[packet.shard].table.index_view();
    __builtin_prefetch(buckets[i] = &index.bucket_of(FlowIndex::tag_of(packet.hash)));
  };
  const auto guess = [&](std::size_t i) {
    const std::uint32_t number =
        FlowTable::likely_number(*buckets[i], FlowIndex::tag_of(packets[i]->hash));
    guesses[i] = number != kNoFlow ? &entries[number] : nullptr;
    if (number == kNoFlow) {
      slow_.prefetch_open(*packets[i]);
    } else if (run_here) {
      entries.prefetch(*guesses[i]);
    } else {
      __builtin_prefetch(guesses[i]);
    }
  };
  const auto confirm = [&](std::size_t i) {
    Packet& packet = *packets[i];
    if (confirm_guess(packet, guesses[i], times_[i])) [[likely]]
      return;
    if (!slow_.resolve(packet, guesses[i], times_[i])) found_all = false;
  };
  stagger_for(shared_state_->memory.bytes_in_use(), packets.size(), locate, guess, confirm);
  slow_.end_batch();
  return found_all;
}

// The state of a flow that runs elsewhere is left in that core's cache.
void Lookup::prefetch_own_states(Batch packets) const {
  const FlowEntries entries = shared_state_->memory.entries();
  for (const Packet* packet : packets) {
    if (packet->flow != nullptr &&
        slice_of(packet->flow->id) >= shared_state_->shard(packet->shard).route.threshold) {
      entries.prefetch_state(*packet->flow);
    }
  }
}

}  // namespace flowshift
