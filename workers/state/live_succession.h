// A change of chains that leaves the flows in their tables. The cores pause only to change engines.
// Each flow is then carried into its new chain by its shard's owner: at its next packet, or else by
// a walk through the table between polls.
#pragma once

#include <vector>

#include "workers/state/flow_importer.h"

namespace flowshift {

// For building the successor of `former`. It refuses chains that would need all flows at once.
StoreOffer offer_store_of(const SharedState& former);

class LiveSuccession final : ShardJob, FlowCarrier {
 public:
  // Both have the same store. `former` may be running, and must outlive this.
  LiveSuccession(SharedState& former, SharedState& next);

  // While neither runs, and no packet is inside. Then `next` may start, and `former` never again.
  void begin();
  // Brings the counts of `next` up to date, any time after begin().
  void carry_counts() const;
  bool is_done() const { return !next_->jobs.is_running(); }
  // Once it is done. After that, no core uses `former`.
  Inheritance finish();

 private:
  struct alignas(kCacheLine) Progress {
    std::size_t left = 0;
    std::uint32_t cursor = 0;
    std::uint64_t kept = 0;
    std::uint64_t ended = 0;
  };

  bool step(const ShardVisit& visit) override;
  void carry(CoreId core, ShardId shard, Flow& flow) override;
  void end(CoreId core, ShardId shard, Flow& flow);
  void close_former(CoreId core, ShardId shard, Flow& flow, FunctionSet except) const;

  SharedState* former_;
  SharedState* next_;
  FlowResumer resumer_;
  // By former chain and function: its successor if that takes over, and otherwise null.
  std::vector<std::vector<Function*>> successors_;
  std::vector<std::vector<Flow>> images_;  // For each core, room for one entry.
  std::vector<Progress> progress_;         // By shard.
  std::vector<ShardId> shards_;
};

}  // namespace flowshift
