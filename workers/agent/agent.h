#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "flowshift/v1/upgrade.pb.h"
#include "flowshift/v1/worker.pb.h"
#include "workers/agent/arrival_meter.h"
#include "workers/agent/cluster/member.h"
#include "workers/agent/coordinator.h"
#include "workers/agent/core_scaler.h"
#include "workers/agent/engine_instance.h"
#include "workers/agent/flow_search.h"
#include "workers/agent/history.h"
#include "workers/agent/load_meter.h"
#include "workers/agent/nic_manager.h"
#include "workers/agent/replication/replication.h"
#include "workers/agent/scheduling_meter.h"
#include "workers/agent/steady_ticks.h"
#include "workers/host/host.h"
#include "workers/state/flow_inheritor.h"
#include "workers/state/live_succession.h"

namespace flowshift {

// A call that does not fit the worker's state.
class OutOfTurn : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

// Settings that the worker's operator gave, and that no caller can change.
struct AgentOptions {
  // See Config.
  std::shared_ptr<FileAccess> file_access;
  // Where flows are kept between runs, or empty.
  std::string state_file;
  // The worker whose flows this one keeps copies of.
  std::optional<PeerOptions> peer;
  // For a configuration that is in a cluster.
  std::optional<ClusterOptions> cluster;
  // See ServerOptions.
  std::function<void(v1::Telemetry&)> complete_tick;
  bool is_upgradable = false;
  // It gets its flows from the worker that it replaces, and not from the state file.
  bool is_successor = false;
};

// A configured worker's control plane: it carries out plans and decides when to tick. It has no
// thread of its own and never waits; one thread at a time may call it. A bad request throws
// std::invalid_argument or OutOfTurn, and changes nothing.
class Agent {
 public:
  Agent(Host& host, const v1::ConfigureRequest& request, const AgentOptions& agent_options = {});
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  void start(const v1::StartRequest& request);
  void submit(const v1::SubmitPlanRequest& request);
  void adjust(const v1::AdjustFunctionRequest& request);
  void move(const v1::MoveRequest& request);
  void stop();
  // All that stop() does to a running worker. It never starts one, so a destructor may call it.
  void stop_input();

  // A change of chains has four steps. This is the first; the second is to build an EngineInstance,
  // which takes long and may run on another thread. Nothing if the chains need no rebuild.
  std::optional<EngineSpec> plan_change(v1::Config message) const;
  // The only call that waits: for hand-offs, for the packets inside, and if the new engine has a
  // store of its own, while flows are copied to that.
  void change(std::unique_ptr<EngineInstance> next);
  // Null until all flows have been carried over. Then it is the former engine, which is slow to
  // free.
  std::unique_ptr<EngineInstance> end_change(v1::ReconfigureResponse& outcome);
  // For the controllers. The next tick has the new revision.
  void revise(std::string settings);

  bool advance(FlowSearch& search) {
    return search.advance(instance_->engine.shared_state(), coordinator_.placement(), host_->now());
  }

  // An upgrade, for the worker that runs. It sends the feed's messages to its successor.
  std::shared_ptr<FlowFeed> feed_successor();
  // It waits as change() does. If the feed then lacks some change, it returns nothing and the
  // worker resumes. Otherwise the next call must be one of the two below.
  std::optional<v1::Handover> pause_for_successor(const FlowFeed& feed);
  void resume_without_successor();
  void leave_to_successor();

  // An upgrade, for the successor, in this order and before start().
  void inherit(const v1::FlowChanges& message);
  void prepare_take_over(Nanos time);
  void inherit(const v1::Handover& handover);

  // Throws OutOfTurn unless it has a peer, a state file or a cluster.
  std::shared_ptr<FlowFeed> watch_flows(const v1::WatchFlowsRequest& request = {});
  // Null unless it has one of those, or is upgradable.
  Replication* replication() const { return replication_.get(); }
  // Null unless it is a host of a cluster.
  ClusterMember* cluster() const { return cluster_.get(); }

  // Does what is due, and returns how long it can wait before the next call.
  Nanos step();

  // The latest tick.
  std::shared_ptr<const v1::Telemetry> telemetry() const { return telemetry_; }
  bool is_running() const { return state_ == v1::Telemetry::STATE_RUNNING; }
  bool is_settled() const { return coordinator_.is_settled() && !delayed_goal_; }
  bool awaits_answer() const { return !is_answered_; }
  const SharedState& shared_state() const { return instance_->engine.shared_state(); }
  const Adjustments& adjustments() const { return instance_->adjustments; }
  const std::string& settings() const { return settings_; }
  std::uint64_t revision() const { return revision_; }
  // Adds the latest decisions, and a tick of some seconds ago.
  void describe_history(v1::Description& description) const { history_.describe(description); }
  // The flows that it restored from the state file or took over in an upgrade, and how many it
  // saved to the state file.
  const std::optional<Inheritance>& restored() const { return restored_; }
  std::optional<std::uint64_t> saved() const { return saved_; }

 private:
  // An engine that has been replaced.
  struct Change {
    std::unique_ptr<EngineInstance> former;
    std::unique_ptr<LiveSuccession> succession;  // While flows are being carried over in place.
    v1::ReconfigureResponse outcome;
  };

  void restore_flows();
  void join_cluster(const AgentOptions& options);
  Nanos pause_for(const EngineInstance& next);
  void settle_and_finish_job(const Placement& placement);
  void follow_change();
  void wake_for_job();
  void set_ticks(Nanos period, bool when_settled);
  void accept(v1::Plan plan, Nanos delay);
  void empty_engine();
  void wait_until(const std::function<bool()>& condition);
  // Returns false on a timeout, where wait_until() throws.
  bool try_wait_until(const std::function<bool()>& condition);
  void halt(bool has_successor = false);
  void finish(bool has_successor = false);
  void count_core_time(Nanos now);
  CoreSet cores_awake() const;
  void describe_cores(v1::Telemetry& telemetry) const;
  void add_gauges(Nanos now, v1::Telemetry& telemetry);
  bool is_congested(const InputStatus& input) const;
  Nanos rehome_delay() const;
  bool is_tick_due(Nanos now, const InputStatus& input) const;
  void tick(Nanos now, const InputStatus& input);

  Host* host_;
  std::unique_ptr<EngineInstance> instance_;
  Coordinator coordinator_;
  CoreScaler scaler_;
  std::optional<NicManager> nic_;  // If the configuration asks for a SmartNIC.
  LoadMeter meter_;
  ArrivalMeter arrivals_;
  SchedulingMeter scheduling_;
  std::function<void(v1::Telemetry&)> complete_tick_;
  v1::Plan plan_;
  v1::Telemetry::State state_ = v1::Telemetry::STATE_READY;
  std::shared_ptr<const v1::Telemetry> telemetry_;

  std::string settings_;
  std::uint64_t revision_ = 1;
  History history_;
  std::map<std::string, std::uint64_t> retired_drops_;  // Of reasons that earlier chains had.

  std::vector<Gauge> gauges_;
  Nanos gauges_due_ = 0;

  std::string state_file_;
  std::optional<Inheritance> restored_;
  bool is_successor_;
  std::optional<FlowInheritor> inheritor_;  // Until it has the last changes.
  std::vector<std::string> state_warnings_;
  std::optional<std::uint64_t> saved_;
  std::optional<Failure> save_failure_;
  bool has_lost_flows_ = false;
  std::unique_ptr<Replication> replication_;
  std::unique_ptr<ClusterMember> cluster_;
  Nanos flush_ends_ = kNever;
  Change change_;

  std::optional<Placement> delayed_goal_;
  Nanos goal_due_ = 0;

  Nanos tick_period_ = 100 * kMillisecond;
  bool ticks_when_settled_ = false;
  bool is_answered_ = true;
  SteadyTicks steady_ticks_;
  Nanos early_tick_wait_ = 0;
  Nanos started_ = 0;
  Nanos last_tick_ = 0;
  Nanos last_step_ = 0;

  unsigned cores_in_use_ = 0;
  unsigned max_cores_ = 0;
  Nanos core_time_ = 0;
  std::uint64_t links_made_ = 0;
};

}  // namespace flowshift
