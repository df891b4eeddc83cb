#include "workers/agent/replication/replication.h"

#include <fmt/core.h>
#include <unistd.h>

namespace flowshift {

Replication::Replication(SharedState& shared_state, std::string state_file,
                         std::optional<PeerOptions> peer)
    : shared_state_(&shared_state),
      state_file_(std::move(state_file)),
      peer_(std::move(peer)),
      publisher_(shared_state),
      follower_(shared_state, publisher_.started()) {}

void Replication::describe(v1::Handover& handover) const {
  *handover.mutable_head() = publisher_.with_head();
  handover.set_peer_started_ns(follower_.copied_run());
}

void Replication::inherit(const v1::Handover& handover) {
  publisher_.continue_run(handover.head().started_ns());
  follower_.continue_run(handover.head().started_ns(), handover.peer_started_ns());
  had_peer_ = handover.peer_started_ns() != 0;
  // It has all that the former worker had, so it is as fit to take the traffic.
  awaits_first_copy_ = !had_peer_;
  if (const auto& prefers_upper_ports = shared_state_->config.prefers_upper_ports)
    *prefers_upper_ports = handover.head().prefers_upper_ports();
}

void Replication::start(Nanos now, bool has_lost_flows) {
  if (has_lost_flows) shared_state_->store->reset_lost_connections(now);
  // The restored flows go out in a full copy, and not one by one.
  for (ChangeList& list : shared_state_->store->changes) list.clear();
  if (!state_file_.empty()) {
    const std::shared_ptr<FlowFeed> feed = publisher_.subscribe();
    feed->wants_passive_flows = false;
    journals_feed_ = feed;
    journal_ = std::make_unique<JournalWriter>(journal_of(state_file_), feed);
  }
  if (peer_) link_ = peer_->follow();
}

void Replication::await_journal(Nanos now) {
  while (journal_ && !journal_->has_begun()) {
    if (!publisher_.post(now)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    shared_state_->jobs.finish_here([] {});
    publisher_.collect();
  }
}

// The two directions take turns, so that neither starves the other.
bool Replication::step(Nanos now) {
  publisher_.keep_alive(now);
  if (peer_ && link_) watch_peer(peer_->address, now);
  if (shared_state_->jobs.is_running() || shared_state_->is_carrying()) return true;
  publisher_.collect();
  is_followers_turn_ = !is_followers_turn_;
  return is_followers_turn_ ? follow() || publisher_.post(now) : publisher_.post(now) || follow();
}

bool Replication::follow() try {
  if (post_copies_) return post_copies_();
  return link_ && follower_.post(link_->messages());
} catch (const std::invalid_argument& error) {
  link_->hang_up(fmt::format("what it sent cannot be used: {}", error.what()));
  return false;
}

void Replication::settle() { publisher_.collect(); }

void Replication::switch_to(SharedState& shared_state, bool is_in_place) {
  shared_state_ = &shared_state;
  publisher_.switch_to(shared_state, !is_in_place);
  follower_.switch_to(shared_state);
  if (link_ && follower_.refused() != 0)
    link_->hang_up("reconnecting, since the new chains need a full copy");
}

void Replication::stop(bool is_saved) {
  link_.reset();
  is_in_step_ = false;
  journal_.reset();
  if (is_saved) unlink(journal_of(state_file_).c_str());
}

void Replication::watch_peer(const std::string& peer_address, Nanos now) {
  const PeerStream::Status before = std::exchange(link_status_, link_->status());
  const PeerStream::Status& status = link_status_;
  if (!status.is_down) {
    shared_state_->store->peer_heard = to_millis(shared_state_->core_context(0).io->flow_time());
  }
  if (status.is_down || status.calls != before.calls) follower_.note_break();
  const bool is_in_step = !status.is_down && follower_.has_copy();
  if (is_in_step && !is_in_step_) {
    events_.emplace_back("peer_up",
                         fmt::format("this worker has a copy of the flows of {}", peer_address));
    causes_.clear();
  }
  had_peer_ |= is_in_step;
  if (status.is_down && status.was_tried && std::exchange(had_peer_, false))
    shared_state_->store->reset_lost_connections(now);
  if (status.is_down || is_in_step) journal_passive_flows(status.is_down);
  is_in_step_ = is_in_step;
  // Once for each cause in an outage, since it is tried ten times a second.
  constexpr std::size_t kMostCauses = 8;
  if (status.is_down && status.was_tried && causes_.size() < kMostCauses &&
      causes_.insert(status.cause).second) {
    events_.push_back(peer_down_event(peer_address, status.cause));
  }
  if (is_in_step || (status.is_down && status.was_tried)) awaits_first_copy_ = false;
}

// Without the peer, a crash would leave no other copy of them.
void Replication::journal_passive_flows(bool wanted) const {
  const std::shared_ptr<FlowFeed> feed = journals_feed_.lock();
  if (feed && std::exchange(feed->wants_passive_flows, wanted) != wanted && wanted &&
      passive_flows() != 0)
    feed->wants_copy = true;
}

std::uint64_t Replication::passive_flows() const {
  std::uint64_t flows = 0;
  for (const ChangeList& list : shared_state_->store->changes) flows += list.passive_flows();
  return flows;
}

std::vector<Gauge> Replication::gauges() const {
  if (!peer_) return {};
  const Gauge::Labels labels{{"peer", peer_->address}};
  std::vector<Gauge> gauges{
      {.name = "peer_up", .labels = labels, .value = static_cast<std::uint64_t>(is_in_step_)},
      {.name = "peer_flows", .labels = labels, .value = passive_flows()},
      {.name = "peer_refused_flows", .labels = labels, .value = follower_.refused()}};
  if (is_in_step_) {
    const Nanos applied = follower_.applied_until() + link_status_.clock_offset;
    gauges.push_back(
        {.name = "peer_lag_ns", .labels = labels, .value = elapsed(applied, link_->now())});
  }
  return gauges;
}

std::vector<std::string> Replication::warnings() const {
  std::vector<std::string> warnings;
  if (const auto failure = journal_ ? journal_->failure() : std::nullopt) {
    warnings.push_back(*failure +
                       "; the journal is out of date, so a crash would lose the newer flows");
  }
  if (peer_ && follower_.refused() != 0) {
    warnings.push_back(
        fmt::format("this worker cannot keep copies of some flows of {}; give both workers the "
                    "same chains, shards and max_flows",
                    peer_->address));
  }
  return warnings;
}

}  // namespace flowshift
