#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "flowshift/v1/telemetry.pb.h"
#include "workers/agent/flow_ranking.h"
#include "workers/host/host.h"

namespace flowshift {

// Keeps a SmartNIC's table as the controller wishes, and true to the flows' state. Each flow in it
// is visited again and again: the NIC's counts go to its owner, who says what its rules should be
// now. Whatever fails leaves the flow to the cores. It never waits for one.
class NicManager {
 public:
  // The host may have no SmartNIC, and then this only says so.
  NicManager(Host& host, SharedState& shared_state, const SmartNicConfig& settings);

  void observe(const Sample& sample) {
    if (nic_ != nullptr) ranking_.add(sample, share_run_);
  }
  // Throws std::invalid_argument.
  void check(const v1::NicPlan& plan) const;
  void follow(const v1::NicPlan& plan);
  void step(Nanos now, const Placement& placement);

  // Emptying the table takes two steps. After the first the NIC forwards nothing, unless it returns
  // false. The second is for when no core runs, and needs no NIC.
  bool withdraw_rules();
  void collect_final_counts();
  // To an engine that has no flow on the NIC yet.
  void switch_to(SharedState& shared_state) {
    shared_state_ = &shared_state;
    tags_seen_.assign(tags_seen_.size(), {});
  }

  // Reads the loads and adds to the totals' packets, so it comes after the cores'.
  void report(Nanos now, v1::Telemetry& telemetry);

 private:
  struct Slot {
    NicTag tag;
    FlowId flow = 0;
    ShardId shard = 0;
    bool priority = false;
    v1::NicPlace wish = v1::NIC_PLACE_OUTSIDE;
    std::optional<Nanos> due;  // Nothing while it is free, or its request is under way.
    bool has_news = false;     // It is to be visited again when that is back.
    unsigned tries = 0;
    // The rest is by direction.
    std::array<std::optional<NicRule>, 2> rules;
    bool has_counted = false;
    std::array<NicCount, 2> read;  // It outlasts the flow, as the NIC's counters do.
    std::array<NicCount, 2> owed;

    bool has_rules() const { return rules[0] || rules[1]; }
    bool is_running() const;
  };

  enum class Fallback : std::uint8_t {
    kBadTag,
    kTableFull,
    kUpdateFailed,
    kTooManyUpdates,
    kCannotRun,
    kUnavailable,
  };

  void look_for_obstacles();
  void change(const v1::NicChange& change);
  void visit_soon(Slot& slot);
  void visit(Slot& slot, Nanos now, const Placement& placement);
  void take_answers(Nanos now);
  void take_answer(const NicRequest& request, Nanos now);
  std::optional<NicRule> rule_for(const Slot& slot, const NicRequest& request, std::size_t way);
  bool set_rules(Slot& slot, const std::array<std::optional<NicRule>, 2>& wanted);
  void read_counters(Slot& slot);
  void evict(Slot& slot);
  void free_slot(Slot& slot);
  void schedule(Slot& slot, Nanos due);
  void count_tags();
  void fall_back(Fallback cause, const std::string& line, std::uint64_t times = 1);
  static NicRequest request_for(const Slot& slot);

  Host* host_;
  SmartNic* nic_;
  SharedState* shared_state_;
  SmartNicConfig settings_;
  FlowRanking ranking_;
  std::vector<Slot> slots_;
  std::deque<std::uint16_t> free_;  // The longest unused first, so that a tag comes again late.
  std::unordered_map<FlowId, std::uint16_t> slot_of_;
  std::set<std::pair<Nanos, std::uint16_t>> visit_queue_;
  std::size_t requests_out_ = 0;
  std::size_t slots_with_rules_ = 0;
  // How many flows the NIC had when it last said that it was full, and how long that is believed.
  std::size_t room_ = 0;
  Nanos full_until_ = 0;

  double changes_allowed_ = 0;
  Nanos last_step_ = 0;
  Nanos last_listed_ = 0;
  double run_pps_ = 0;
  double share_run_ = 1;

  v1::NicTotals totals_;
  NicCount forwarded_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> tags_seen_;  // Good and bad, by core.
  std::map<Fallback, std::string> warnings_;
};

}  // namespace flowshift
