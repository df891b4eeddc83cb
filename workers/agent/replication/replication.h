// A worker's flows beyond its own memory: in a journal, at a peer or a successor, and the peer's
// here.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "flowshift/v1/upgrade.pb.h"
#include "workers/agent/replication/flow_follower.h"
#include "workers/agent/replication/flow_publisher.h"
#include "workers/agent/replication/journal.h"
#include "workers/agent/replication/peer_stream.h"

namespace flowshift {

// For the agent. It never waits for a disk or a network, except in start().
class Replication {
 public:
  // `state_file` may be empty, and `peer` absent.
  Replication(SharedState& shared_state, std::string state_file, std::optional<PeerOptions> peer);

  // For an upgrade. To the peer, the successor is the same run as the worker that it replaces.
  void describe(v1::Handover& handover) const;
  void inherit(const v1::Handover& handover);
  // Before the cores start.
  void start(Nanos now, bool has_lost_flows);
  // After that. It returns once the journal has the flows.
  void await_journal(Nanos now);
  // True if a job is running, or another should follow soon.
  bool step(Nanos now);
  // Before the worker stops. False while changes have yet to be sent.
  bool flush() { return !publisher_.hurry(); }
  // Whether the peer is sure to have the flows of which this worker has passive copies.
  bool is_in_step() const { return is_in_step_; }
  // Once the flows are in the state file, if `is_saved`.
  void stop(bool is_saved);

  // Around a change of chains. No job is running, and none is posted in between.
  void settle();
  void switch_to(SharedState& shared_state, bool is_in_place);

  // For a cluster: it posts the jobs that take copies in, and says whether it has.
  void follow_with(std::function<bool()> post) { post_copies_ = std::move(post); }
  FlowPublisher& publisher() { return publisher_; }

  // A worker that takes traffic now would not know the connections of a peer that lives.
  bool awaits_first_copy() const { return link_ && awaits_first_copy_; }
  std::vector<Gauge> gauges() const;
  std::vector<std::string> warnings() const;
  // Those since the last call.
  Events take_events() { return std::exchange(events_, {}); }

 private:
  bool follow();
  void journal_passive_flows(bool wanted) const;
  std::uint64_t passive_flows() const;
  void watch_peer(const std::string& peer_address, Nanos now);

  SharedState* shared_state_;
  std::string state_file_;
  std::optional<PeerOptions> peer_;
  FlowPublisher publisher_;
  FlowFollower follower_;
  std::function<bool()> post_copies_;
  std::weak_ptr<FlowFeed> journals_feed_;
  std::unique_ptr<JournalWriter> journal_;
  std::unique_ptr<PeerStream> link_;
  PeerStream::Status link_status_;
  bool is_followers_turn_ = false;
  bool awaits_first_copy_ = true;
  bool is_in_step_ = false;
  bool had_peer_ = false;  // Since it was last lost, perhaps before an upgrade.
  std::set<std::string> causes_;
  Events events_;
};

}  // namespace flowshift
