#include "workers/engine/fast_path.h"

namespace flowshift {

namespace {

// FlowTable::number_in(), with one comparison where a vector is as wide as a bucket's tags.
template <typename Words>
std::uint32_t number_in(const FlowIndex::Bucket& bucket, FlowIndex::Tag tag) {
  if constexpr (simd::kLanes<Words> < FlowIndex::Bucket::kSlots)
    return FlowTable::number_in(bucket, tag);
  const BurstMask slots = simd::bits_of(simd::where<Words>(simd::load<Words>(&bucket) == tag));
  return FlowTable::number_in_first(bucket, slots & first_bits(FlowIndex::Bucket::kSlots));
}

}  // namespace

FastPath::FastPath(SharedState& shared_state, CoreId self, Executor& executor)
    : shared_state_(&shared_state),
      self_(self),
      io_(shared_state.core_context(self).io),
      stats_(&shared_state.core_context(self).stats),
      executor_(&executor),
      has_wide_vectors_(shared_state.config.allows_wide_vectors && simd::has_wide_vectors()),
      has_services_(!shared_state.chains.steering().services().empty()),
      sharder_(shared_state),
      parser_(shared_state, sharder_, has_wide_vectors_),
      hasher_(shared_state, has_wide_vectors_),
      established_(shared_state.chains),
      cache_(shared_state, self, has_wide_vectors_),
      entries_(shared_state.entries()),
      indexes_(shared_state.config.shards),
      sole_segments_(shared_state.config.shards),
      gates_(shared_state.config.shards),
      unread_counts_(shared_state.config.shards) {}

void FastPath::open(ShardId shard) {
  renew_view(shard);
  set_gate(shard,
           shared_state_->shard(shard).route.stays_on_owner() ? Gate::kOpen : Gate::kDiverting);
}

void FastPath::renew_view(ShardId shard) {
  indexes_[shard] =
      shared_state_->shard(shard).table.index_view().packed_into(sole_segments_[shard]);
}

void FastPath::close(ShardId shard) {
  indexes_[shard] = {};
  set_gate(shard, Gate::kClosed);
}

void FastPath::set_gate(ShardId shard, Gate gate) {
  if (std::exchange(gates_[shard], gate) == Gate::kDiverting) --diverting_shards_;
  if (gate == Gate::kDiverting) ++diverting_shards_;
}

std::size_t FastPath::parse(Batch packets, bool have_shards) {
  parser_.parse(packets, have_shards, burst_);
  hasher_.hash(burst_);
  return burst_.packets.size();
}

Batch FastPath::forward(Nanos now, Counter* shard_counts) {
  const Batch packets = burst_.packets;
  const BurstMask all = first_bits(packets.size());
  cache_.notice_adjustments();
  guess_actions();
  io_->flow_times(packets, now, burst_.time.data());
  if (diverting_shards_ != 0) forget_diverted_flows();

  hits_ = cache_.match(burst_, burst_.simple);
  if (hits_ != all) {
    assign_shards(all & ~hits_);
    if (const BurstMask guessed = guess_again(burst_.simple & ~hits_); guessed != 0) {
      hits_ |= cache_.match(burst_, guessed);
    }
    if (const BurstMask installed = install_actions(all & ~hits_); installed != 0) {
      hits_ |= cache_.match(burst_, installed);
    }
    hits_ &= ~behind_misses(all & ~hits_);
    assign_shards(all & ~hits_);
  }
  if (hits_ == 0) return packets;

  cache_.apply(burst_, hits_, shard_counts != nullptr ? shard_counts : unread_counts_.data());
  report_hits(now);
  executor_->transmitter().begin_burst(packets, hits_);
  return select(packets, all & ~hits_, rest_);
}

// A lookup waits for memory twice: for the bucket, and then for the action. Each loop asks for all
// that the next will need, so that those waits overlap.
void FastPath::guess_actions() {
  simd::run(has_wide_vectors_, [this]<typename Words> {
    const std::size_t count = burst_.packets.size();
    const FlowIndex::View* const indexes = indexes_.data();
    CachedAction* const actions = entries_.actions;
    std::array<const FlowIndex::Bucket*, kBatch> buckets;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) {
      __builtin_prefetch(buckets[i] = &indexes[burst_.shard[i]].bucket_of(burst_.tag[i]));
    }
    BurstMask spilled = 0;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) {
      if (const std::uint32_t number = number_in<Words>(*buckets[i], burst_.tag[i]);
          number != kNoFlow) [[likely]] {
        __builtin_prefetch(burst_.action[i] = &actions[number]);
      } else {
        burst_.action[i] = &no_action_;
        if (buckets[i]->spilled == 0) continue;
        __builtin_prefetch(&FlowIndex::next_after(*buckets[i], burst_.tag[i]));
        spilled |= bit_at(i);
      }
    }
    for_each_bit(spilled, [&](std::size_t i) {
      const std::uint32_t number = FlowTable::likely_number(*buckets[i], burst_.tag[i]);
      if (number != kNoFlow) __builtin_prefetch(burst_.action[i] = &actions[number]);
    });
    for (std::size_t i = count; i % simd::kMostLanes != 0; ++i) burst_.action[i] = &no_action_;
    for_each_bit(burst_.ipv6, [&](std::size_t i) {
      if (burst_.action[i] != &no_action_) __builtin_prefetch(&entries_.flow_of(*burst_.action[i]));
    });
  });
}

// Such a flow may still have the action that it had before its route changed.
void FastPath::forget_diverted_flows() {
  const Gate* const gates = gates_.data();
  const std::size_t count = burst_.packets.size();
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) {
    if (gates[burst_.shard[i]] == Gate::kDiverting) [[unlikely]]
      forget_if_diverted(i);
  }
}

void FastPath::forget_if_diverted(std::size_t i) {
  if (burst_.action[i] == &no_action_) return;
  const Flow& flow = entries_.flow_of(*burst_.action[i]);
  if (shared_state_->shard(burst_.shard[i]).route.executor(flow.id, flow.priority) != self_) {
    burst_.action[i] = &no_action_;
  }
}

void FastPath::assign_shards(BurstMask packets) {
  for_each_bit(packets & ~burst_.sharded,
               [&](std::size_t i) { sharder_.assign(*burst_.packets[i]); });
  burst_.sharded |= packets;
}

// For the few packets whose hash was wrong; see BurstHasher. Returns those that have a new guess.
BurstMask FastPath::guess_again(BurstMask misses) {
  BurstMask guessed = 0;
  for_each_bit(has_services_ ? misses : 0, [&](std::size_t i) {
    const Packet& packet = *burst_.packets[i];
    const FlowIndex::Tag tag = FlowIndex::tag_of(packet.hash);
    if (tag == burst_.tag[i] && packet.shard == burst_.shard[i]) return;
    burst_.shard[i] = packet.shard;
    const std::uint32_t number =
        FlowTable::likely_number(indexes_[packet.shard].bucket_of(tag), tag);
    burst_.action[i] = number == kNoFlow ? &no_action_ : &entries_.actions[number];
    forget_if_diverted(i);
    guessed |= bit_at(i);
  });
  return guessed;
}

// Returns the packets whose flow has got an action. No flow that is left has a packet in a ring:
// its shard's last hand-off has emptied the others, and the fast path rests while the class queue
// is used.
BurstMask FastPath::install_actions(BurstMask misses) {
  BurstMask candidates = 0;
  for_each_bit(misses, [&](std::size_t i) {
    const ShardId shard = burst_.packets[i]->shard;
    if (gates_[shard] == Gate::kClosed) return;
    renew_view(shard);
    if (burst_.action[i] == &no_action_) return;
    entries_.prefetch(entries_.flow_of(*burst_.action[i]));
    candidates |= bit_at(i);
  });

  BurstMask installed = 0;
  for_each_bit(candidates & burst_.simple, [&](std::size_t i) {
    const Packet& packet = *burst_.packets[i];
    Flow& flow = entries_.flow_of(*burst_.action[i]);
    if (shared_state_->is_former(flow) || !shared_state_->chains[flow.chain].is_cacheable()) return;
    const std::optional<Direction> direction = established_.direction_of(packet, flow);
    if (direction && cache_.install(packet, burst_.ingress[i], flow, *direction)) {
      installed |= bit_at(i);
    }
  });
  return installed;
}

// The packets that come after a miss in the same shard.
BurstMask FastPath::behind_misses(BurstMask misses) const {
  if (hits_ == 0) return 0;
  return simd::run(has_wide_vectors_, [=, this]<typename Words> {
    BurstMask behind = 0;
    for_each_bit(misses, [&](std::size_t miss) {
      const ShardId shard = burst_.packets[miss]->shard;
      if (gates_[shard] == Gate::kClosed) return;
      BurstMask in_shard = 0;
      for (std::size_t i = 0; i < kBatch; i += simd::kLanes<Words>) {
        in_shard |= simd::bits_of(simd::where<Words>(simd::load<Words>(&burst_.shard[i]) == shard))
                    << i;
      }
      behind |= in_shard & ~first_bits(miss);
    });
    return behind;
  });
}

// The packets shared their work, so a sample has the mean time of those in its burst.
void FastPath::report_hits(Nanos start) {
  const std::size_t count = std::popcount(hits_);
  io_->account(Work::kCacheHit, count);
  stats_->executed.add(count);
  stats_->cached.add(count);

  Sampler& sampler = executor_->sampler();
  BurstMask left = hits_;
  for (std::optional<Nanos> end; sampler.untimed() < static_cast<std::size_t>(std::popcount(left));
       left &= left - 1) {
    if (!end) end = io_->now();
    for (std::size_t passed = 0; passed < sampler.untimed(); ++passed) left &= left - 1;
    const std::size_t i = std::countr_zero(left);
    sampler.record(entries_.flow_of(*burst_.action[i]), burst_.shard[i],
                   *end - elapsed(start, *end) / count, *end, /*cached=*/true);
  }
  sampler.skip(std::popcount(left));
}

}  // namespace flowshift
