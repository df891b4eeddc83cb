#include "workers/agent/replication/flow_publisher.h"

#include "workers/agent/saved_layout.h"

namespace flowshift {
namespace {

// Long enough that a short connection is often sent once, or not at all.
constexpr Nanos kChangesPeriod = 20 * kMillisecond;
// What is left at the end of an upgrade is sent while packets wait.
constexpr Nanos kChangesPeriodInUpgrade = 4 * kMillisecond;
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
      is_listing_(shared_state.config.replicates_flows()) {}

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

void FlowPublisher::keep_alive(Nanos now) {
  if (now < heartbeat_due_) return;
  heartbeat_due_ = now + kHeartbeatPeriod;
  send_to_all(stamped());
}

void FlowPublisher::collect() {
  const Job job = std::exchange(job_, Job::kNone);
  if (job == Job::kNone) return;
  const std::vector<std::string_view> pieces = exporter_->collect();
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    v1::FlowChanges message = stamped();
    while (piece != pieces.end() && message.records().size() < kUsualMessageBytes)
      message.mutable_records()->append(*piece++);
    if (job == Job::kCopy) {
      send(*copying_for_, std::make_shared<v1::FlowChanges>(std::move(message)));
    } else {
      send_to_all(std::move(message));
    }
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
  exporter_->follow_every_packet(is_upgrading);
  shared_state_->store->lists_passive_flows = is_upgrading;
  notice_overflows();
  if (now >= changes_due_) {
    changes_due_ = now + (is_upgrading ? kChangesPeriodInUpgrade : kChangesPeriod);
    if (exporter_->post_changes()) job_ = Job::kChanges;
  }
  if (job_ == Job::kNone && post_copy(now)) job_ = Job::kCopy;
  if (job_ == Job::kNone && !is_upgrading && post_refresh(now)) job_ = Job::kRefresh;
  return job_ != Job::kNone;
}

void FlowPublisher::notice_overflows() {
  std::uint64_t overflows = 0;
  for (const ChangeList& list : shared_state_->store->changes) overflows += list.overflows();
  if (std::exchange(overflows_, overflows) == overflows) return;
  for (const auto& feed : feeds_) feed->wants_copy = true;
}

// One reader at a time. One that has stopped reading gives up its turn.
bool FlowPublisher::post_copy(Nanos now) {
  const auto can_take_more = [](const FlowFeed& feed) {
    return feed.queue.bytes() < kMostBehindForCopy;
  };
  const auto waiting = std::ranges::find_if(feeds_, [&](const auto& feed) {
    return feed != copying_for_ && feed->wants_copy && can_take_more(*feed);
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
    copying_for_ = *waiting;
    copying_for_->has_copy = false;
    copying_for_->wants_copy = false;
    copy_ = TableWalk(shared_state_->config.shards, kNever);
    copy_.includes_passive = copying_for_->wants_passive_flows;
    v1::FlowChanges begins = with_head();
    begins.set_mark(v1::FlowChanges::MARK_COPY_BEGINS);
    send(*copying_for_, std::make_shared<v1::FlowChanges>(std::move(begins)));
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
  v1::FlowChanges ends = stamped();
  ends.set_mark(v1::FlowChanges::MARK_COPY_ENDS);
  send(*copying_for_, std::make_shared<v1::FlowChanges>(std::move(ends)));
  std::exchange(copying_for_, nullptr)->has_copy = true;
  return false;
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
  }
  return exporter_->post_part_of(refresh_, kFlowsPerRefresh);
}

}  // namespace flowshift
