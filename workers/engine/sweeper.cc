#include "workers/engine/sweeper.h"

#include <algorithm>

namespace flowshift {
namespace {

constexpr std::size_t kBucketsPerPoll = 8;
// So that an idle core is not woken for every bucket.
constexpr Nanos kLongestRest = 20 * kMillisecond;

}  // namespace

Sweeper::Sweeper(Fabric& fabric, const Owner& owner, Executor& executor)
    : fabric_(&fabric),
      owner_(&owner),
      executor_(&executor),
      period_(std::clamp(fabric.chains.shortest_timeout() / 4, kMillisecond, 5 * kSecond)) {}

// Each shard has an equal share of the period, which its buckets divide among them.
void Sweeper::catch_up(Nanos now) {
  const std::size_t shards = fabric_->config.shards;
  const Nanos share = period_ / shards;
  swept_until_ = std::max(swept_until_, elapsed(period_, now));
  for (std::size_t budget = kBucketsPerPoll; swept_until_ < now;) {
    FlowTable& table = fabric_->shard(shard_).table;
    if (owner_->is_at_rest(shard_) && table.size() != 0 && buckets_swept_ < table.bucket_count()) {
      if (budget-- == 0) return;
      table.sweep([&](Flow& flow) { return end_if_idle(flow, to_millis(now)); });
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

bool Sweeper::end_if_idle(Flow& flow, Millis now) {
  const Millis idle = std::max(static_cast<std::int32_t>(now - flow.last_seen), 0);
  // In this order: the flow's own timeout is on the executor's cache line.
  if (idle <= to_millis(fabric_->chains.shortest_timeout()) || !fabric_->is_done(flow.ticket) ||
      idle <= flow.timeout) {
    return false;
  }
  fabric_->chains[flow.chain].close(shard_, flow, executor_->context());
  return true;
}

}  // namespace flowshift
