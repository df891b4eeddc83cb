#include "workers/engine/lookup.h"

#include "workers/base/stagger.h"

namespace flowshift {

Lookup::Lookup(SharedState& shared_state, CoreId self, Executor& executor)
    : shared_state_(&shared_state),
      self_(self),
      shortest_timeout_(to_millis(shared_state.chains.shortest_timeout())),
      io_(shared_state.core_context(self).io),
      channel_(shared_state.nic ? &shared_state.nic->channel(self) : nullptr),
      established_(shared_state.chains),
      slow_(shared_state, self, executor) {}

bool Lookup::confirm_guess(Packet& packet, Flow* flow, Millis now) const {
  if (flow == nullptr) return false;
  shared_state_->revoke_action(self_, *flow);
  if (now - flow->last_seen > shortest_timeout_) return false;
  const std::optional<Direction> direction = established_.direction_of(packet, *flow);
  if (!direction) return false;
  attach(packet, *flow, *direction);
  flow->last_seen = now;
  return true;
}

// A packet that the NIC has tagged skips the hash lookup. Its key is compared all the same.
[[gnu::noinline]] bool Lookup::resolve_by_tag(Batch packets, Nanos now, bool run_here) {
  const FlowEntries entries = shared_state_->memory.entries();
  io_->flow_times(packets, now, times_.data());
  std::array<Packet*, kBatch> rest;
  std::size_t count = 0;
  // A SYN or a reset may end or open a flow, which the packets after it have to see.
  bool is_in_turn = true;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    if (const std::uint64_t tag = packet.tag; NicTag::is_one(tag)) {
      const auto number = shared_state_->nic->flow_number(tag, packet.shard);
      packet.flow = number ? &entries[*number] : nullptr;
      const bool is_true = number && packet.flow->match(tuple4_of(packet.data, packet.layout),
                                                        packet.layout.protocol, packet.flow->space);
      (is_true ? channel_->good_tags : channel_->bad_tags).add();
      if (is_in_turn && confirm_guess(packet, packet.flow, times_[i])) continue;
      if (is_true && (tcp_flags(packet) & (unsigned{TcpHeader::kRst} | TcpHeader::kSyn)) != 0) {
        channel_->resets.try_send(NicTag::from(tag).slot);
        is_in_turn = false;
      }
      packet.hash = 0;  // Any will do: a wrong guess ends in a full search.
    }
    rest[count++] = &packet;
  }
  io_->account(Work::kTagCheck, packets.size() - count);
  return resolve_by_hash({rest.data(), count}, now, run_here);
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
    const auto number = FlowTable::likely_number(*buckets[i], FlowIndex::tag_of(packets[i]->hash));
    guesses[i] = number ? &entries[*number] : nullptr;
    if (number) run_here ? entries.prefetch(*guesses[i]) : __builtin_prefetch(guesses[i]);
  };
  const auto confirm = [&](std::size_t i) {
    Packet& packet = *packets[i];
    if (confirm_guess(packet, guesses[i], times_[i])) [[likely]]
      return;
    packet.flow = guesses[i];
    if (!slow_.resolve(packet, times_[i])) found_all = false;
  };
  stagger_for(shared_state_->memory.bytes_in_use(), packets.size(), locate, guess, confirm);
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
