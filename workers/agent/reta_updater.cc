#include "workers/agent/reta_updater.h"

#include <algorithm>

namespace flowshift {
namespace {

// Past this, the held packets are released although the write has not returned.
constexpr Nanos kWriteDeadline = kSecond;
constexpr Nanos kFirstBackoff = kMillisecond;
constexpr Nanos kLongestBackoff = kMinute;
// A write covers at most this share of the table, which bounds what a slow one holds up.
constexpr std::size_t kWritesPerTable = 4;

}  // namespace

RetaUpdater::RetaUpdater(SharedState& shared_state, Reta* reta)
    : shared_state_(&shared_state), reta_(reta), table_(shared_state.rehome_targets.size()) {
  for (std::size_t bucket = 0; bucket < table_.size(); ++bucket) {
    table_[bucket] = bucket % shared_state.queue_count();
  }
}

// Each core's own queue has its number, and a bucket's shard is in its low bits.
void RetaUpdater::consider(const Placement& placement, Nanos now) {
  if (is_running() || write_pending_ || now < retry_at_) return;
  entries_.clear();
  const std::size_t most = std::max<std::size_t>(table_.size() / kWritesPerTable, 1);
  for (std::size_t seen = 0; seen < table_.size() && entries_.size() < most; ++seen) {
    const auto bucket = static_cast<BucketId>(next_bucket_++ % table_.size());
    const QueueId home = placement.routes[bucket % placement.routes.size()].owner;
    if (table_[bucket] != home) entries_.push_back({.bucket = bucket, .queue = home});
  }
  if (entries_.empty()) return;
  std::ranges::fill(shared_state_->rehome_targets, kNoQueue);
  for (const auto& [bucket, queue] : entries_) shared_state_->rehome_targets[bucket] = queue;
  readers_ = placement.readers;
  command_queues(Command::Kind::kArm, true);
  stage_ = Stage::kArming;
}

void RetaUpdater::step(Nanos now, bool owners_changing) {
  collect_outcome(now);
  if (reports_due_ != 0) return;
  if (stage_ == Stage::kArming) {
    reta_->begin_write(entries_);
    write_pending_ = true;
    stage_ends_ = now + kWriteDeadline;
    stage_ = Stage::kWriting;
  } else if (stage_ == Stage::kWriting && (!write_pending_ || now >= stage_ends_)) {
    stage_ends_ = now + reta_->grace();
    stage_ = Stage::kGrace;
  } else if (stage_ == Stage::kGrace && now >= stage_ends_) {
    // Every queue: after a failed write, nobody knows where a bucket was.
    command_queues(Command::Kind::kDrain, false);
    stage_ = Stage::kDraining;
  } else if (stage_ == Stage::kDraining || stage_ == Stage::kAwaitingQuiet) {
    // In the middle of a move, the old queue may have sent a packet to the new owner while the new
    // queue would still send the next one to the old owner.
    stage_ = owners_changing ? Stage::kAwaitingQuiet : Stage::kReleasing;
    if (stage_ == Stage::kReleasing) command_queues(Command::Kind::kRelease, true);
  } else if (stage_ == Stage::kReleasing) {
    stage_ = Stage::kIdle;
  }
}

void RetaUpdater::collect_outcome(Nanos now) {
  if (!write_pending_) return;
  const Reta::Outcome outcome = reta_->outcome();
  if (outcome == Reta::Outcome::kPending) return;
  write_pending_ = false;
  const bool written = outcome == Reta::Outcome::kWritten;
  for (const auto& [bucket, queue] : entries_) table_[bucket] = written ? queue : kNoQueue;
  ++tally_.writes;
  tally_.failures += written ? 0 : 1;
  tally_.buckets += written ? entries_.size() : 0;
  backoff_ = written ? 0 : std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
  retry_at_ = now + backoff_;
}

void RetaUpdater::command_queues(Command::Kind kind, bool targets_only) {
  for (std::size_t queue = 0; queue < readers_.size(); ++queue) {
    if (targets_only && std::ranges::count(entries_, queue, &RetaEntry::queue) == 0) continue;
    ++reports_due_;
    shared_state_->command(readers_[queue], {.kind = kind, .subject = static_cast<QueueId>(queue)});
  }
}

}  // namespace flowshift
