// A worker as one host of a cluster: it follows the controller's maps.
#pragma once

#include <map>

#include "workers/agent/cluster/host_move.h"
#include "workers/agent/cluster/shard_copies.h"
#include "workers/agent/leadership.h"

namespace flowshift {

// For the agent. It never waits.
class ClusterMember {
 public:
  ClusterMember(SharedState& shared_state, ClusterLinks& links, FlowPublisher& publisher,
                ClusterOptions options);
  ClusterMember(const ClusterMember&) = delete;
  ClusterMember& operator=(const ClusterMember&) = delete;

  // Each throws std::invalid_argument, and the first also Overtaken.
  void set_map(const v1::ClusterMap& map, Nanos now);
  std::shared_ptr<FlowFeed> subscribe(const v1::WatchFlowsRequest& request);
  void set_draining(bool wants_drain);
  // Asks the controller not to declare this host dead if it is silent until `end`.
  void expect_pause(Nanos end);

  // True while it needs frequent steps.
  bool step(Nanos now, bool cores_hold_packets);
  // While no job is running; see Replication.
  bool post_copies() { return copies_.post(); }
  // Not while it is moving.
  void switch_to(SharedState& shared_state);
  // Drops the packets that it holds, and any that it would.
  void stop();

  const v1::ClusterMap& map() const { return map_; }
  v1::HostStatus status(Nanos now) const;
  // It goes up when the status has news.
  std::uint64_t version() const { return version_; }
  bool is_live() const { return is_live_; }
  bool is_next_hop() const { return self_.is_next_hop(); }
  // It may hold packets, or be about to.
  bool is_moving() const;
  std::vector<Gauge> gauges() const;
  std::vector<std::string> warnings() const;
  Events take_events() { return std::exchange(events_, {}); }

 private:
  HostRoutes& routes() const { return *shared_state_->config.cluster; }
  bool is_fenced_by_hello() const { return hellos_.fenced_at() > map_.epoch(); }
  void give_slots();
  // True if the shard's owner has died, and this host takes over.
  bool follow_map(std::size_t number);
  void begin_new_ownership(std::size_t number);
  static void lose(ClusterShard& shard);
  void notice_fence(Nanos now);
  void refresh();
  HostRoute route_of(std::size_t number) const;
  void assign_shards(ShardSubscription& part) const;
  void announce();

  SharedState* shared_state_;
  ClusterLinks* links_;
  FlowPublisher* publisher_;
  ClusterOptions options_;
  v1::ClusterMap map_;
  v1::ClusterMap::Host self_;  // In the map.
  std::map<HostRun, HostSlot> slots_;
  std::uint64_t steering_digest_;  // No change of chains may alter it.
  ShardTable table_;
  Events events_;
  Hellos hellos_;
  ShardCopies copies_;
  HostMove move_;
  std::vector<HostRun> fencers_;
  // Whether it was a next hop, and the shards that it served.
  std::optional<std::pair<bool, ShardSet>> announced_;
  Nanos holding_since_ = kNever;
  Nanos pause_end_ = 0;
  std::uint64_t version_ = 0;
  bool is_live_ = false;
  bool wants_drain_ = false;
  bool is_stopping_ = false;
};

}  // namespace flowshift
