// Follows the other hosts' streams of flows, for the shards that this one stands by for or is about
// to get.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "flowshift/v1/cluster.pb.h"
#include "workers/agent/cluster/shard_table.h"
#include "workers/state/passive_flows.h"

namespace flowshift {

// For the agent.
class ShardCopies {
 public:
  ShardCopies(SharedState& shared_state, const ClusterOptions& options, ShardTable& table,
              Events& events);

  // Once the table follows the map.
  void follow(const v1::ClusterMap& map);
  // While no job is running.
  void switch_to(SharedState& shared_state);
  // While no job is running. It takes in the last job's results, and says whether it has posted
  // another.
  bool post();
  // At any time.
  void watch_streams(Nanos now);

  // Whether it has changed the table since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  std::vector<std::string> warnings() const;

 private:
  struct Source {
    HostRun run = 0;
    std::string name;
    std::unique_ptr<PeerStream> stream;
    std::string cause;  // Of its outage, as last logged.
    Nanos well_at = kNever;

    FormerLayout layout;
    std::unique_ptr<PassiveFlows> flows;  // Null without a good head.
    std::vector<FlowMessage> posted;
    FlowMessage next;  // It must wait for a job, or for a map.
    Nanos awaits_map_since = kNever;
    ShardSet copying;
    std::uint64_t copy_epoch = 0;
    bool is_ending_copy = false;  // The running job completes a full copy.
    bool has_refused = false;     // It has refused a flow since the call began.
  };

  std::unique_ptr<PassiveFlows> flows_for(FormerLayout layout);
  ShardSet taken_from(const Source& source, std::uint64_t epoch) const;
  ShardSet named_in(const v1::FlowChanges& message, const Source& source) const;
  void finish_job();
  bool post_sweep();
  bool awaits_map(Source& source) const;
  bool post_from(Source& source);
  void begin_copy(Source& source, const v1::FlowChanges& message);
  void end_copy(Source& source);
  void take_grant(const Source& source, const v1::FlowChanges& message);
  void note_break(Source& source);

  SharedState* shared_state_;
  const ClusterOptions* options_;
  ShardTable* table_;
  Events* events_;
  std::uint64_t epoch_ = 0;
  std::map<HostRun, std::shared_ptr<Source>> sources_;
  std::shared_ptr<Source> working_;  // The source of the last job, kept alive until that ends.
  HostRun last_turn_ = 0;
  std::unique_ptr<PassiveFlows> sweeper_;
  ShardSet swept_;
  ClusterShard::Sweep sweep_ = ClusterShard::Sweep::kNone;
  bool has_sweeps_ = false;
  bool has_news_ = false;
  Nanos now_ = 0;
  Nanos review_due_ = 0;
};

}  // namespace flowshift
