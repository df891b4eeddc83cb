#include "workers/agent/replication/flow_publisher.h"

#include "workers/agent/saved_layout.h"

namespace flowshift {
namespace {

// Long enough that a short connection is often sent once, or not at all.
constexpr Nanos kChangesPeriod = 20 * kMillisecond;
// What is left at the end of an upgrade or a move is sent while packets wait.
constexpr Nanos kChangesPeriodInHandover = 4 * kMillisecond;
constexpr Nanos kHeartbeatPeriod = 100 * kMillisecond;

// The packets of an established flow list no change, so that they cost nothing. Instead a slow walk
// sends again the flows that have had one.
constexpr std::size_t kFlowsPerRefresh = 1000;
constexpr Nanos kRefreshPeriod = 50 * kMillisecond;
constexpr Nanos kShortestRefreshWalk = kSecond;

constexpr std::size_t kFlowsPerCopyJob = 16'384;
constexpr std::size_t kUsualMessageBytes = std::size_t{256} << 10U;
constexpr std::size_t kMostBehindForCopy = std::size_t{8} << 20U;
// On a core that is overloaded, a heavy flow may never be without a packet.
constexpr Nanos kLongestWaitForBusyFlows = 2 * kSecond;
constexpr int kMostStuckTurns = 1000;  // About two seconds.
constexpr std::size_t kMostBehind = std::size_t{128} << 20U;

}  // namespace

FlowPublisher::FlowPublisher(SharedState& shared_state)
    : shared_state_(&shared_state),
      exporter_(std::make_unique<FlowExporter>(shared_state)),
      started_(shared_state.core_context(0).io->time_of_day()),
      is_listing_(shared_state.config.replicates_flows()),
      overflows_(shared_state.config.shards) {}

Nanos FlowPublisher::refresh_time(std::size_t flows) {
  return 2 * (kShortestRefreshWalk + flows / kFlowsPerRefresh * kRefreshPeriod);
}

std::shared_ptr<FlowFeed> FlowPublisher::subscribe() {
  const auto& feed = feeds_.emplace_back(std::make_shared<FlowFeed>());
  feed->queue.push(std::make_shared<v1::FlowChanges>(with_head()));
  return feed;
}

void FlowPublisher::switch_to(SharedState& shared_state, bool has_gap) {
  shared_state_ = &shared_state;
  exporter_ = std::make_unique<FlowExporter>(shared_state);
  send_to_all(with_head());
  if (!has_gap) return;
  is_listing_ = shared_state.config.replicates_flows();
  refresh_ = {};
  copying_for_.reset();
  for (const auto& feed : feeds_) feed->wants_copy = true;
}

v1::FlowChanges FlowPublisher::stamped() const {
  v1::FlowChanges message;
  message.set_time_ns(shared_state_->core_context(0).io->time_of_day());
  message.set_started_ns(started_);
  message.set_epoch(epoch_);
  const auto& prefers_upper_ports = shared_state_->config.prefers_upper_ports;
  message.set_prefers_upper_ports(prefers_upper_ports && *prefers_upper_ports);
  return message;
}

v1::FlowChanges FlowPublisher::with_head() const {
  v1::FlowChanges message = stamped();
  *message.mutable_head() = head_of(*shared_state_);
  message.set_version(kStateFormat);
  return message;
}

void FlowPublisher::send(FlowFeed& feed, FlowMessage message) const {
  if (feed.queue.bytes() > kMostBehind) {
    feed.queue.clear();
    feed.queue.push(std::make_shared<v1::FlowChanges>(with_head()));
    feed.wants_copy = true;
  }
  feed.queue.push(std::move(message));
}

void FlowPublisher::send_to_all(v1::FlowChanges message) const {
  const auto shared = std::make_shared<v1::FlowChanges>(std::move(message));
  for (const auto& feed : feeds_) send(*feed, shared);
}

// To all readers, unless one is named.
void FlowPublisher::send_records(std::span<const FlowExporter::Records> records,
                                 FlowFeed* only) const {
  for (auto next = records.begin(); next != records.end();) {
    v1::FlowChanges message = stamped();
    for (; next != records.end() && message.records().size() < kUsualMessageBytes; ++next) {
      if (only == nullptr || !only->part || only->part->shards[next->shard])
        message.mutable_records()->append(next->bytes);
    }
    if (message.records().empty()) continue;
    only != nullptr ? send(*only, std::make_shared<v1::FlowChanges>(std::move(message)))
                    : send_to_all(std::move(message));
  }
}

void FlowPublisher::send_mark(FlowFeed& feed, v1::FlowChanges message, v1::FlowChanges::Mark mark,
                              const ShardSet& shards) const {
  message.set_mark(mark);
  for (std::size_t shard = 0; shard < shared_state_->config.shards; ++shard) {
    if (shards[shard]) message.add_shards(shard);
  }
  send(feed, std::make_shared<v1::FlowChanges>(std::move(message)));
}

bool FlowPublisher::has_sent_changes(const ShardSet& shards) {
  for (std::size_t shard = 0; shard < shared_state_->config.shards; ++shard) {
    if (!shards[shard]) continue;
    if (job_ != Job::kNone && exporter_->has_posted(shard)) return false;
    if (shared_state_->store->changes[shard].has_news()) {
      changes_due_ = 0;
      return false;
    }
  }
  return true;
}

void FlowPublisher::grant(const ShardSet& shards) {
  notice_overflows();
  for (const auto& feed : feeds_) {
    if (!feed->part || feed->wants_copy) continue;
    ShardSubscription& part = *feed->part;
    const ShardSet due = shards & part.leaving & ~(part.uncopied | part.copying | part.granted);
    // A reader that is so far behind would lose the queue, and get the grant alone.
    if (due.none() || feed->queue.bytes() > kMostBehind || !has_sent_changes(due)) continue;
    send_mark(*feed, stamped(), v1::FlowChanges::MARK_GRANT, due);
    part.granted |= due;
  }
}

void FlowPublisher::keep_alive(Nanos now) {
  if (now < heartbeat_due_) return;
  heartbeat_due_ = now + kHeartbeatPeriod;
  send_to_all(stamped());
}

void FlowPublisher::collect() {
  const Job job = std::exchange(job_, Job::kNone);
  if (job == Job::kNone) return;
  const std::vector<FlowExporter::Records> records = exporter_->collect();
  if (job == Job::kCopy) {
    send_records(records, copying_for_.get());
  } else if (shared_state_->config.cluster) {
    // Each host gets other shards, so the readers cannot share messages.
    for (const auto& feed : feeds_) send_records(records, feed.get());
  } else {
    send_records(records, nullptr);
  }
  if (job == Job::kChanges && exporter_->is_behind()) changes_due_ = 0;
}

bool FlowPublisher::hurry() {
  changes_due_ = 0;
  return job_ == Job::kChanges ||
         std::ranges::any_of(shared_state_->store->changes, &ChangeList::has_news);
}

void FlowPublisher::drain() {
  do {
    shared_state_->jobs.finish_here([] {});
    collect();
    if (exporter_->post_changes()) job_ = Job::kChanges;
  } while (job_ != Job::kNone);
  notice_overflows();
}

bool FlowPublisher::post(Nanos now) {
  std::erase_if(feeds_, [&](const auto& feed) { return feed.use_count() == 1; });
  const bool is_wanted = !feeds_.empty() || shared_state_->config.replicates_flows();
  if (std::exchange(is_listing_, is_wanted) != is_wanted) {
    exporter_->post_listing(is_wanted);
    return true;
  }
  if (!is_wanted) return false;
  const bool is_upgrading = std::ranges::any_of(feeds_, &FlowFeed::wants_every_packet);
  ShardSet exact = is_upgrading ? ~ShardSet() : ShardSet();
  for (const auto& feed : feeds_) {
    if (feed->part) exact |= feed->part->leaving;
  }
  exporter_->follow_every_packet(exact);
  shared_state_->store->lists_passive_flows = is_upgrading;
  notice_overflows();
  if (now >= changes_due_) {
    changes_due_ = now + (exact.any() ? kChangesPeriodInHandover : kChangesPeriod);
    if (exporter_->post_changes()) job_ = Job::kChanges;
  }
  if (job_ == Job::kNone && post_copy(now)) job_ = Job::kCopy;
  if (job_ == Job::kNone && !is_upgrading && post_refresh(now)) job_ = Job::kRefresh;
  return job_ != Job::kNone;
}

void FlowPublisher::notice_overflows() {
  for (std::size_t shard = 0; shard < overflows_.size(); ++shard) {
    const std::uint64_t overflows = shared_state_->store->changes[shard].overflows();
    if (std::exchange(overflows_[shard], overflows) == overflows) continue;
    for (const auto& feed : feeds_) {
      if (feed->part) {
        feed->part->uncopied[shard] = feed->part->shards[shard];
      } else {
        feed->wants_copy = true;
      }
    }
  }
}

// One reader at a time. One that has stopped reading gives up its turn.
bool FlowPublisher::post_copy(Nanos now) {
  const auto can_take_more = [](const FlowFeed& feed) {
    return feed.queue.bytes() < kMostBehindForCopy;
  };
  const auto waiting = std::ranges::find_if(feeds_, [&](const auto& feed) {
    const bool lacks_some = feed->wants_copy || (feed->part && feed->part->uncopied.any());
    return feed != copying_for_ && lacks_some && can_take_more(*feed);
  });
  const bool is_abandoned = copying_for_.use_count() == 2;
  const bool is_stuck = copying_for_ && !can_take_more(*copying_for_);
  if (is_abandoned || (is_stuck && waiting != feeds_.end() && ++stuck_turns_ > kMostStuckTurns)) {
    std::exchange(copying_for_, nullptr)->wants_copy = true;
    return false;
  }
  if (is_stuck) return false;
  stuck_turns_ = 0;

  if (!copying_for_) {
    if (waiting == feeds_.end()) return false;
    begin_copy(*waiting);
  }
  // Some of it, or of the changes since, was lost, so it must not be called whole.
  if (copying_for_->wants_copy) {
    copying_for_.reset();
    return false;
  }
  if (exporter_->post_part_of(copy_, kFlowsPerCopyJob)) {
    copy_walked_ = now;
    return true;
  }
  // A reader ends the flows that the copy leaves out. Those that were busy come as changes.
  if (std::ranges::any_of(shared_state_->store->changes, &ChangeList::owes_flows) &&
      elapsed(copy_walked_, now) < kLongestWaitForBusyFlows) {
    return false;
  }
  end_copy();
  return false;
}

void FlowPublisher::begin_copy(std::shared_ptr<FlowFeed> feed) {
  const bool wants_all = feed->wants_copy;
  feed->has_copy = false;
  feed->wants_copy = false;
  copy_ = TableWalk(shared_state_->config.shards, kNever);
  copy_.includes_passive = feed->wants_passive_flows;
  ShardSet named;
  if (auto& part = feed->part) {
    named = part->copying = wants_all ? part->shards : part->uncopied;
    part->uncopied.reset();
    part->granted &= ~named;
    copy_.keep_only(named);
  }
  send_mark(*feed, with_head(), v1::FlowChanges::MARK_COPY_BEGINS, named);
  copying_for_ = std::move(feed);
}

void FlowPublisher::end_copy() {
  const std::shared_ptr<FlowFeed> feed = std::exchange(copying_for_, nullptr);
  ShardSet whole;
  if (auto& part = feed->part) whole = std::exchange(part->copying, {}) & ~part->uncopied;
  send_mark(*feed, stamped(), v1::FlowChanges::MARK_COPY_ENDS, whole);
  feed->has_copy = true;
}

bool FlowPublisher::post_refresh(Nanos now) {
  if (now < refresh_due_ || feeds_.empty()) return false;
  refresh_due_ = now + kRefreshPeriod;
  if (refresh_.is_done()) {
    const Nanos since = elapsed(refresh_began_, now);
    if (since < kShortestRefreshWalk) return false;
    // Twice that, since a flow may be met at the start of one walk and the end of the next.
    refresh_ = TableWalk(shared_state_->config.shards, 2 * since);
    refresh_began_ = now;
    ShardSet wanted;
    for (const auto& feed : feeds_) wanted |= feed->part ? feed->part->shards : ~ShardSet();
    refresh_.keep_only(wanted);
  }
  return exporter_->post_part_of(refresh_, kFlowsPerRefresh);
}

}  // namespace flowshift
