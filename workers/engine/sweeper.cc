#include "workers/engine/sweeper.h"

#include <algorithm>

namespace flowshift {
namespace {

constexpr std::size_t kBucketsPerPoll = 8;
// So that an idle core is not woken for every bucket.
constexpr Nanos kLongestRest = 20 * kMillisecond;
// Longer than a SYN's first two retransmissions, or a DNS query's first.
constexpr Nanos kIdleBeforeEviction = 5 * kSecond;

}  // namespace

Sweeper::Sweeper(Fabric& fabric, CoreId self, const Owner& owner, Executor& executor)
    : fabric_(&fabric),
      station_(&fabric.station(self)),
      owner_(&owner),
      executor_(&executor),
      period_(std::clamp(fabric.chains.shortest_timeout() / 4, kMillisecond, 5 * kSecond)) {}

// Each shard has an equal share of the period, which its buckets divide among them.
void Sweeper::catch_up(Nanos now) {
  const std::size_t shards = fabric_->config.shards;
  const Nanos share = period_ / shards;
  swept_until_ = std::max(swept_until_, elapsed(period_, now));
  for (std::size_t budget = kBucketsPerPoll; swept_until_ < now && !station_->is_log_behind();) {
    FlowTable& table = fabric_->shard(shard_).table;
    if (owner_->is_at_rest(shard_) && table.size() != 0 && buckets_swept_ < table.bucket_count()) {
      if (budget-- == 0) return;
      table.sweep([&](Flow& flow) { return end_if_idle(flow, now); });
      ++buckets_swept_;
      swept_until_ += share / table.bucket_count();
    } else {
      if (buckets_swept_ == 0) swept_until_ += share;
      buckets_swept_ = 0;
      shard_ = (shard_ + 1) % shards;
      ++swept_until_;
    }
  }
  next_sweep_ = now + std::min(period_ / 4, kLongestRest);
}

bool Sweeper::end_if_idle(Flow& flow, Nanos now) {
  const Nanos idle =
      kMillisecond * std::max(static_cast<std::int32_t>(to_millis(now) - flow.last_seen), 0);
  const bool may_evict = idle > kIdleBeforeEviction && fabric_->memory.is_crowded(now);
  // In this order: the functions' state is on the executor's cache lines.
  if ((idle <= fabric_->chains.shortest_timeout() && !may_evict) ||
      !fabric_->is_done(flow.ticket)) {
    return false;
  }
  if (owner_->reframer() != nullptr && owner_->reframer()->has_packets_of(flow)) return false;
  const Chain& chain = fabric_->chains[flow.chain];
  const bool has_expired = idle > chain.idle_limit(flow);
  if (!has_expired && !(may_evict && chain.is_expendable(flow))) return false;

  if (!has_expired) station_->stats.evicted.add();
  Closing closing(executor_->context(), shard_, flow,
                  has_expired ? Ending::kIdle : Ending::kEvicted, station_->io->time_of_day());
  chain.close(closing, flow);
  return true;
}

}  // namespace flowshift
