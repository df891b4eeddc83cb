// Turns a worker's flows into streams: a full copy for each new reader, and then what changes.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "workers/agent/replication/message_queue.h"
#include "workers/state/flow_exporter.h"

namespace flowshift {

// The shards that another host of a cluster gets. Each has full copies of its own.
struct ShardSubscription {
  std::uint64_t reader = 0;  // Its run.
  ShardSet shards;
  ShardSet leaving;  // Those that are moving to the reader, which must miss no packet's changes.
  ShardSet uncopied;
  ShardSet copying;
  ShardSet granted;  // Since their last full copy.
};

// One reader's stream, for as long as the reader holds it. A reader that falls behind loses what
// waits for it, and gets a full copy again, so it never holds up the worker.
struct FlowFeed {
  // Whether it has been sent a full copy, and every change since.
  bool is_complete() const { return !wants_copy && has_copy; }

  MessageQueue queue;
  std::atomic<bool> wants_copy{true};
  std::atomic<bool> has_copy{false};
  // Only the agent uses the rest.
  bool wants_passive_flows = true;        // In a full copy.
  bool wants_every_packet = false;        // See FlowExporter::follow_every_packet().
  std::optional<ShardSubscription> part;  // Otherwise it gets all shards.
};

// For the agent.
class FlowPublisher {
 public:
  explicit FlowPublisher(SharedState& shared_state);

  std::shared_ptr<FlowFeed> subscribe();
  // No job is running. With `has_gap`, changes have gone unlisted.
  void switch_to(SharedState& shared_state, bool has_gap);

  // While no job is running: sends the results of the last one.
  void collect();
  // While no job is running. True if it has posted a job.
  bool post(Nanos now);
  // Has the next post() take the changes that wait, however few. False if none does.
  bool hurry();
  // While no core runs: sends all changes.
  void drain();
  // At any time, so that readers know that the worker lives.
  void keep_alive(Nanos now);

  // The next four are for a cluster.
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  const std::vector<std::shared_ptr<FlowFeed>>& feeds() const { return feeds_; }
  // Whether none of these shards' changes waits. Otherwise it hurries.
  bool has_sent_changes(const ShardSet& shards);
  // Sends each reader a grant for those of `shards` that are moving to it and that it has in full.
  void grant(const ShardSet& shards);

  // The longest that it takes to send the changes to an established flow, among so many.
  static Nanos refresh_time(std::size_t flows);

  Nanos started() const { return started_; }
  void continue_run(Nanos started) { started_ = started; }
  bool is_listing() const { return is_listing_; }
  // Without records.
  v1::FlowChanges with_head() const;

 private:
  enum class Job : std::uint8_t { kNone, kChanges, kCopy, kRefresh };

  v1::FlowChanges stamped() const;
  void send(FlowFeed& feed, FlowMessage message) const;
  void send_to_all(v1::FlowChanges message) const;
  void send_records(std::span<const FlowExporter::Records> records, FlowFeed* only) const;
  void send_mark(FlowFeed& feed, v1::FlowChanges message, v1::FlowChanges::Mark mark,
                 const ShardSet& shards) const;
  void notice_overflows();
  void begin_copy(std::shared_ptr<FlowFeed> feed);
  void end_copy();
  bool post_copy(Nanos now);
  bool post_refresh(Nanos now);

  SharedState* shared_state_;
  std::unique_ptr<FlowExporter> exporter_;
  Nanos started_;
  std::vector<std::shared_ptr<FlowFeed>> feeds_;
  Job job_ = Job::kNone;
  bool is_listing_;
  std::uint64_t epoch_ = 0;
  std::vector<std::uint64_t> overflows_;  // By shard.
  Nanos changes_due_ = 0;
  Nanos heartbeat_due_ = 0;

  std::shared_ptr<FlowFeed> copying_for_;
  int stuck_turns_ = 0;
  TableWalk copy_;
  Nanos copy_walked_ = 0;
  TableWalk refresh_;
  Nanos refresh_began_ = 0;
  Nanos refresh_due_ = 0;
};

}  // namespace flowshift
