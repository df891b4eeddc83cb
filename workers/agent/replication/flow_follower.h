// Follows a peer's stream of flows, and keeps passive copies of them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workers/agent/replication/message_queue.h"
#include "workers/state/passive_flows.h"

namespace flowshift {

// For the agent, which calls it only while no job is running.
class FlowFollower {
 public:
  // `started` is as in this worker's own messages.
  FlowFollower(SharedState& shared_state, Nanos started)
      : shared_state_(&shared_state), started_(started) {}

  void switch_to(SharedState& shared_state);
  // The `started_ns` of the last whole copy, or 0.
  Nanos copied_run() const { return copied_run_; }
  // In a successor, which has the flows of that copy.
  void continue_run(Nanos started, Nanos copied_run) {
    started_ = started;
    copied_run_ = copied_run;
  }

  // Takes messages, and says whether it has posted a job for them. For one that cannot be used it
  // throws std::invalid_argument, and then ignores the stream until its next full copy.
  bool post(MessageQueue& messages);

  // Whether a full copy has come, and none has been begun or cut short since.
  bool has_copy() const { return has_copy_; }
  void note_break() { has_copy_ = false; }
  // When the peer sent the last message that has been applied, by its own clock.
  Nanos applied_until() const { return applied_until_; }
  // Since the last full copy began.
  std::uint64_t refused() const { return refused_; }

 private:
  bool post_next(MessageQueue& messages);
  void read_head(const v1::FlowChanges& message);
  void renew_flows();
  void choose_ports(const v1::FlowChanges& message) const;

  SharedState* shared_state_;
  Nanos started_;
  FormerLayout layout_;
  std::unique_ptr<PassiveFlows> flows_;  // Null without a good head.
  std::vector<FlowMessage> posted_;
  FlowMessage next_;  // It must wait for the job before it.
  std::uint8_t copy_ = 0;
  bool is_copying_ = false;
  bool has_copy_ = false;
  bool ends_copy_ = false;  // The running job completes a full copy.
  Nanos copied_run_ = 0;
  Nanos applied_until_ = 0;
  std::uint64_t refused_ = 0;
};

}  // namespace flowshift
