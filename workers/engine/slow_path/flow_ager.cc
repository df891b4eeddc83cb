#include "workers/engine/slow_path/flow_ager.h"

#include <algorithm>

namespace flowshift {
namespace {

constexpr std::size_t kBucketsPerPoll = 8;
// So that an idle core is not woken for every bucket.
constexpr Nanos kLongestRest = 20 * kMillisecond;
// Longer than a SYN's first two retransmissions, or a DNS query's first.
constexpr Nanos kIdleBeforeEviction = 5 * kSecond;

}  // namespace

FlowAger::FlowAger(SharedState& shared_state, CoreId self, const Owner& owner)
    : shared_state_(&shared_state),
      self_(self),
      core_context_(&shared_state.core_context(self)),
      owner_(&owner),
      period_(shared_state.chains.sweep_period()),
      next_sweep_(shared_state.config.sweeps_in_steps() ? kNever : 0) {
  core_context_->shards_with_ended_flows.reserve(shared_state.config.shards);
}

Nanos FlowAger::next_sweep() const {
  const bool must_look_again =
      shared_state_->full_sweep.is_running() && self_ < shared_state_->config.planned_cores();
  return must_look_again ? core_context_->io->now() + kRetry : next_sweep_;
}

FlowAger::Time FlowAger::read_clocks() const {
  return {.flow_time = core_context_->io->flow_time(),
          .time_of_day = core_context_->io->time_of_day()};
}

bool FlowAger::ages_here(ShardId shard) const {
  const HostRoutes* const cluster = shared_state_->config.cluster.get();
  return cluster == nullptr || (*cluster)[shard].ages_flows.load(std::memory_order_relaxed);
}

// Each shard has an equal share of the period, which its buckets divide among them.
void FlowAger::catch_up(Nanos now, bool is_busy) {
  if (shared_state_->is_carrying()) {
    next_sweep_ = now + kLongestRest;
    return;
  }
  const Time time = read_clocks();
  const std::size_t shards = shared_state_->config.shards;
  const bool is_crowded = shared_state_->memory.is_crowded(time.flow_time);
  const Nanos period = is_crowded ? std::min(period_, kIdleBeforeEviction) : period_;
  const Nanos share = period / shards;
  // A core that lost its CPU has packets waiting, so it does not make up for that time.
  const double most_behind = 2.0 * kLongestRest * shared_state_->config.replay_speed.value_or(1);
  const bool forgoes = is_busy && most_behind < static_cast<double>(period);
  swept_until_ = std::max(
      swept_until_, elapsed(forgoes ? static_cast<Nanos>(most_behind) : period, time.flow_time));

  for (std::size_t budget = kBucketsPerPoll;
       swept_until_ < time.flow_time && !core_context_->is_log_behind();) {
    const FlowTable& table = shared_state_->shard(shard_).table;
    const bool is_ours = owner_->is_at_rest(shard_);
    if (is_ours && ages_here(shard_) && table.size() != 0 &&
        buckets_swept_ < table.bucket_count()) {
      if (budget-- == 0) return;
      sweep_bucket(shard_, time);
      ++buckets_swept_;
      swept_until_ += share / table.bucket_count();
    } else {
      // Closes the flows that ended on the shard's previous owner.
      if (is_ours) close_ended(shard_, time);
      if (buckets_swept_ == 0) swept_until_ += share;
      buckets_swept_ = 0;
      shard_ = (shard_ + 1) % shards;
      ++swept_until_;
    }
  }
  next_sweep_ = now + std::min(period_ / 4, kLongestRest);
}

// A shard that is moving is swept by its new owner.
void FlowAger::sweep_fully() {
  FullSweep& request = shared_state_->full_sweep;
  const std::uint64_t round = request.round();
  bool is_empty = false;
  for (std::size_t number = 0; number < shared_state_->config.shards; ++number) {
    const auto id = static_cast<ShardId>(number);
    if (!owner_->is_at_rest(id)) continue;
    Shard& shard = shared_state_->shard(id);
    if (shard.full_sweeps >= round) continue;
    is_empty = is_empty || is_engine_empty();
    if (!is_empty) return;

    const Time time{.flow_time = request.flow_time(),
                    .time_of_day = core_context_->io->time_of_day()};
    close_ended(id, time);
    while (shard.table.size() != 0 && shard.buckets_swept < shard.table.bucket_count() &&
           !core_context_->is_log_behind()) {
      sweep_bucket(id, time);
      ++shard.buckets_swept;
    }
    if (core_context_->is_log_behind()) return;
    shard.buckets_swept = 0;
    shard.full_sweeps = round;
    if (request.finish_shard()) shared_state_->wake_planned_cores();
  }
}

// Fragments that wait for their first have no flow yet, and may stay.
bool FlowAger::is_engine_empty() const {
  std::uint64_t settled = shared_state_->packets_gone();
  for (std::size_t queue = 0; queue < shared_state_->queue_count(); ++queue) {
    settled += shared_state_->queue(queue).early.size();
  }
  const auto is_done = [&](CoreId core) {
    return std::ranges::all_of(std::array{RingKind::kRegular, RingKind::kPriority}, [&](auto kind) {
      const Ring<Packet>& ring = shared_state_->ring(self_, core, kind);
      return ring.done() >= ring.pushed();
    });
  };
  return settled >= shared_state_->full_sweep.delivered() &&
         std::ranges::all_of(core_ids(shared_state_->config.cores), is_done);
}

void FlowAger::sweep_bucket(ShardId shard, Time time) {
  const Nanos timeout = shared_state_->chains.shortest_timeout();
  const Nanos surely_alive = shared_state_->memory.is_crowded(time.flow_time)
                                 ? std::min(timeout, kIdleBeforeEviction)
                                 : timeout;
  shared_state_->shard(shard).table.sweep([&, now = to_millis(time.flow_time)](Flow& flow) {
    if (flow.idle_time(now) <= surely_alive) return false;
    shared_state_->revoke_action(self_, flow);
    shared_state_->store->keep_if_passive(flow, now);
    const Nanos idle = flow.idle_time(now);
    return idle > surely_alive && end_if_due(shard, flow, idle, time);
  });
}

bool FlowAger::end_if_due(ShardId shard, Flow& flow, Nanos idle, Time time) {
  if (!can_close(flow)) return false;
  const Chain& chain = shared_state_->chains[flow.chain];
  if (const Nanos limit = chain.idle_limit(flow); idle > limit) {
    // After a gap in a capture, it ends when it would have on a live port.
    close(shard, flow, Ending::kIdle, elapsed(elapsed(limit + period_, idle), time.time_of_day));
    return true;
  }
  if (idle <= kIdleBeforeEviction || !shared_state_->memory.is_crowded(time.flow_time) ||
      !chain.is_expendable(flow)) {
    Context context = shared_state_->context_for(self_, flow);
    chain.trim(flow, idle, context);
    return false;
  }
  core_context_->stats.evicted.add();
  close(shard, flow, Ending::kEvicted, time.time_of_day);
  return true;
}

void FlowAger::close_recently_ended() {
  const Time time = read_clocks();
  std::erase_if(core_context_->shards_with_ended_flows, [&](ShardId shard) {
    if (!owner_->is_at_rest(shard)) return true;
    close_ended(shard, time);
    return !shared_state_->shard(shard).table.has_ended_flows();
  });
}

void FlowAger::close_ended(ShardId shard, Time time) {
  shared_state_->shard(shard).table.close_ended([&](Flow& flow, Ending ending) {
    if (core_context_->is_log_behind() || !can_close(flow)) return false;
    close(shard, flow, ending,
          elapsed(flow.idle_time(to_millis(time.flow_time)), time.time_of_day));
    return true;
  });
}

bool FlowAger::can_close(Flow& flow) const {
  if (flow.is_on_nic) return false;
  // Until then the functions' state is the executor's.
  if (!shared_state_->is_done(flow.ring_position)) return false;
  return !owner_->has_delayed(flow);
}

void FlowAger::close(ShardId shard, Flow& flow, Ending ending, Nanos time_of_day) {
  Closing closing(shared_state_->context_for(self_, flow), shard, flow, ending, time_of_day,
                  shared_state_->shard(shard).table.leaves_alias(flow));
  shared_state_->chains[flow.chain].close(closing, flow);
}

}  // namespace flowshift
