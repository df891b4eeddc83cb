#pragma once

#include "workers/engine/action_cache.h"
#include "workers/engine/burst_hasher.h"
#include "workers/engine/slow_path/established.h"
#include "workers/engine/slow_path/executor.h"

namespace flowshift {

// Forwards the simple packets of established flows by their cached actions, and leaves the others
// to the slow path. A burst goes through three calls:
//
//   parse(packets);
//   run_slow_path(forward(now));
//   finish();
//
// Once a packet has been left to the slow path, so are the later ones of its shard in that burst.
// So every flow's packets are processed in order, and the Transmitter sends them in order.
class FastPath {
 public:
  FastPath(SharedState& shared_state, CoreId self, Executor& executor);

  // For the shards that this core owns. A shard is closed while it is handed off.
  void open(ShardId shard);
  void close(ShardId shard);

  // Returns how many of the packets it has taken; see BurstParser.
  std::size_t parse(Batch packets, bool have_shards);
  // Returns the packets that are left, which have been through the Sharder.
  // It adds the others to `shard_counts`, unless the core that read them has counted them.
  Batch forward(Nanos now, Counter* shard_counts = nullptr);
  void finish() { executor_->transmitter().end_burst(); }

 private:
  enum class Gate : std::uint8_t {
    kClosed,
    kOpen,
    kDiverting,  // It is open, and some of its flows run on other cores.
  };

  void set_gate(ShardId shard, Gate gate);
  void renew_view(ShardId shard);
  void guess_actions();
  void forget_diverted_flows();
  void forget_if_diverted(std::size_t i);
  BurstMask guess_again(BurstMask misses);
  void assign_shards(BurstMask packets);
  BurstMask install_actions(BurstMask misses);
  BurstMask behind_misses(BurstMask misses) const;
  void report_hits(Nanos start);

  Burst burst_{};
  BurstMask hits_ = 0;
  std::array<Packet*, kBatch> rest_;

  SharedState* shared_state_;
  CoreId self_;
  Io* io_;
  CoreStats* stats_;
  Executor* executor_;
  bool has_wide_vectors_;
  bool has_services_;
  Sharder sharder_;
  BurstParser parser_;
  BurstHasher hasher_;
  Established established_;
  ActionCache cache_;
  FlowEntries entries_;
  // By shard. A closed one has an empty index, and an open one's view is renewed at each miss.
  std::vector<FlowIndex::View> indexes_;
  std::vector<const FlowIndex::Bucket*> sole_segments_;
  std::vector<Gate> gates_;
  std::vector<Counter> unread_counts_;
  std::size_t diverting_shards_ = 0;
  CachedAction no_action_{};  // The guess for a packet that has no other.
};

}  // namespace flowshift
