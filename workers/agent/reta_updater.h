#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/engine/shared_state.h"
#include "workers/host/reta.h"

namespace flowshift {

// Points the RETA at the shards' owners, after they have moved, to save packets the hop from their
// reader. One rehome at a time; docs/handoff.md has the steps. Packets that still come the old way
// flow throughout, and a failed write takes the same steps as one that worked.
class RetaUpdater {
 public:
  struct Tally {
    std::uint64_t writes = 0;
    std::uint64_t failures = 0;
    std::uint64_t buckets = 0;
  };

  // `reta` may be null, and then nothing ever happens.
  RetaUpdater(SharedState& shared_state, Reta* reta);

  // Begins a rehome if one is called for. The queues' readers must not change until it ends.
  void consider(const Placement& placement, Nanos now);
  void switch_to(SharedState& shared_state) { shared_state_ = &shared_state; }
  void count_report() { --reports_due_; }
  void step(Nanos now, bool owners_changing);

  bool is_running() const { return stage_ != Stage::kIdle; }
  // Packets are held, and only for the next step.
  bool is_between_writes() const { return is_running() && !write_pending_; }
  // While true, no hand-off may begin.
  bool needs_quiet() const { return stage_ == Stage::kAwaitingQuiet; }
  const Tally& tally() const { return tally_; }

 private:
  enum class Stage : std::uint8_t {
    kIdle,
    kArming,
    kWriting,
    kGrace,
    kDraining,
    kAwaitingQuiet,
    kReleasing,
  };

  void command_queues(Command::Kind kind, bool targets_only);
  void collect_outcome(Nanos now);

  SharedState* shared_state_;
  Reta* reta_;
  std::vector<QueueId> table_;  // What the port is known to hold; kNoQueue after a failed write.
  std::vector<RetaEntry> entries_;
  std::vector<CoreId> readers_;
  Stage stage_ = Stage::kIdle;
  std::size_t reports_due_ = 0;
  bool write_pending_ = false;
  Nanos stage_ends_ = 0;
  Nanos retry_at_ = 0;
  Nanos backoff_ = 0;
  std::size_t next_bucket_ = 0;
  Tally tally_;
};

}  // namespace flowshift
