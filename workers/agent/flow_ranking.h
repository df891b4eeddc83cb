#pragma once

#include <cstddef>
#include <unordered_map>

#include "flowshift/v1/telemetry.pb.h"
#include "workers/engine/stats.h"

namespace flowshift {

// Each heavy flow's packet rate over the last few seconds. It uses the samples that the cores
// take anyway, and its memory is bounded: light flows that are outside the NIC are forgotten.
class FlowRanking {
 public:
  FlowRanking(std::size_t table, bool puts_priority_first);

  // What is added afterwards has happened at `now`.
  void advance_to(Nanos now);
  // Samples see only the packets that cores run, and in overload that is a share of those that
  // come.
  void add(const Sample& sample, double share_run);
  void add_exactly(FlowId id, std::uint64_t packets);

  // Returns whether the flow is known to have priority.
  bool place(FlowId id, ShardId shard, v1::NicPlace place);
  void note_running(FlowId id, bool is_running);
  void forget(FlowId id) { flows_.erase(id); }
  // It stays off the lists for as long as it is remembered.
  void disqualify(FlowId id) { flows_[id] = {.is_eligible = false}; }

  // Fills in `flows` and `run_pps`.
  void list(std::size_t most, v1::NicLoad& load) const;

 private:
  // Later packets weigh more, which spares a pass to age the earlier ones.
  struct Record {
    double weight = 0;
    double variance = 0;
    double counted_seconds = 0;  // A flow that the NIC runs is known only up to its last count.
    ShardId shard = 0;
    v1::NicPlace place = v1::NIC_PLACE_OUTSIDE;
    bool priority = false;
    bool is_running = false;
    bool is_eligible = true;
  };

  double seconds_of(const Record& record) const {
    return record.is_running && record.counted_seconds != 0 ? record.counted_seconds : seconds_;
  }
  std::pair<bool, double> rank(const Record& record) const {
    return {puts_priority_first_ && record.priority, record.weight / seconds_of(record)};
  }
  void forget_the_lightest();

  std::size_t most_remembered_;
  bool puts_priority_first_;
  std::unordered_map<FlowId, Record> flows_;
  Nanos now_ = 0;
  double scale_ = 1;    // The weight of a packet now.
  double seconds_ = 0;  // The time that has passed, weighted as packets are.
};

}  // namespace flowshift
