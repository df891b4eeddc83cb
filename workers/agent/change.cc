// The Agent's part in a change of chains.

#include <google/protobuf/util/message_differencer.h>

#include <chrono>
#include <thread>

#include "workers/agent/agent.h"
#include "workers/agent/requests.h"
#include "workers/state/succession.h"

namespace flowshift {
namespace {

constexpr Nanos kLongestWaitForCores = 5 * kSecond;
// A sleep and not a yield, after which another thread may keep the CPU for milliseconds.
constexpr Nanos kRecheckPeriod = 10 * kMicrosecond;

bool is_closed_and_empty(const SharedState& shared_state) {
  const auto is_closed = [&](CoreId core) {
    return shared_state.core_context(core).rx_state == RxState::kClosed;
  };
  return std::ranges::all_of(core_ids(shared_state.config.planned_cores()), is_closed) &&
         shared_state.packets_inside() == 0;
}

// It asks every core, since a host's timeout for a jammed port starts at a core's first call.
bool is_all_on_wire(const SharedState& shared_state) {
  const auto is_sending = [&](CoreId core) {
    const CoreContext& core_context = shared_state.core_context(core);
    return !core_context.io->is_on_wire(core_context.stats.packets_out.get());
  };
  return std::ranges::count_if(core_ids(shared_state.config.cores), is_sending) == 0;
}

bool are_equal(const google::protobuf::Message& one, const google::protobuf::Message& other) {
  return google::protobuf::util::MessageDifferencer::Equals(one, other);
}

bool have_same_role(const PortTraits& a, const PortTraits& b) {
  return a.name == b.name && a.is_routed == b.is_routed;
}

void note_flows(const Inheritance& flows, v1::ReconfigureResponse& outcome) {
  outcome.set_flows_kept(flows.kept);
  outcome.set_flows_ended(flows.ended);
}

// Packets in must go on equalling packets out plus drops.
void retire_drops(const SharedState& former, const SharedState& next,
                  std::map<std::string, std::uint64_t>& retired) {
  const auto& entries = former.chains.counter_registry().entries();
  const std::vector<std::uint64_t> totals = former.counter_totals();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (totals[i] != 0 && entries[i].function.empty() &&
        !next.chains.counter_registry().find("", entries[i].name))
      retired[entries[i].name] += totals[i];
  }
}

}  // namespace

std::optional<EngineSpec> Agent::plan_change(v1::Config message) const {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  EngineSpec spec = instance_->spec;
  v1::Config& merged = spec.message;
  merged.mutable_chains()->Swap(message.mutable_chains());
  merged.mutable_plugins()->Swap(message.mutable_plugins());
  merged.mutable_address_spaces()->Swap(message.mutable_address_spaces());
  const bool has_routes = std::ranges::any_of(message.ports(), &v1::Port::is_routed);
  if (has_routes) merged.mutable_ports()->Swap(message.mutable_ports());
  merged.set_priority_match(message.priority_match());
  merged.set_first_come_first_served(message.first_come_first_served());
  merged.set_flow_timeout_ns(message.flow_timeout_ns());
  if (!message.directory().empty()) merged.set_directory(message.directory());
  if (are_equal(merged, instance_->spec.message) && !shared_state().chains.reads_files()) {
    return std::nullopt;
  }

  // The host has adjusted the other fields.
  v1::Config with_files = merged;
  with_files.mutable_other_files()->MergeFrom(message.other_files());
  Config wanted = config_from(with_files);
  Config& config = spec.config;
  config.other_files = std::move(wanted.other_files);
  config.chains = std::move(wanted.chains);
  if (has_routes && !std::ranges::equal(wanted.ports, config.ports, have_same_role))
    throw ConfigError(ConfigPath() / "ports",
                      "only their addresses and routes can change while the worker runs");
  if (has_routes) config.ports = std::move(wanted.ports);
  config.address_spaces = std::move(wanted.address_spaces);
  config.plugins = std::move(wanted.plugins);
  config.priority_match = std::move(wanted.priority_match);
  config.first_come_first_served = wanted.first_come_first_served;
  config.flow_timeout = wanted.flow_timeout;
  config.directory = std::move(wanted.directory);
  host_->check_change(config);
  spec.plan = plan_;
  spec.placement = complete_plan(spec.plan, config, shared_state().queue_count());
  return spec;
}

void Agent::change(std::unique_ptr<EngineInstance> next) {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  SharedState& former = instance_->engine.shared_state();
  SharedState& successor = next->engine.shared_state();
  if (cluster_ && cluster_->is_moving())
    throw OutOfTurn("shards are moving between hosts; try again");
  Change change;
  if (successor.borrowed_store)
    change.succession = std::make_unique<LiveSuccession>(former, successor);
  const Nanos paused = pause_for(*next);

  if (nic_) {
    nic_->collect_final_counts();
    nic_->switch_to(successor);
  }
  if (change.succession) {
    change.succession->begin();
  } else {
    note_flows(succeed(former, instance_->logs, successor, next->logs), change.outcome);
  }
  coordinator_.switch_to(successor);
  meter_.switch_to(successor);
  change.former = std::exchange(instance_, std::move(next));
  // Before the cores start, since they will use it whatever is thrown here.
  change_ = std::move(change);
  host_->resume(instance_->engine);
  change_.outcome.set_pause_ns(elapsed(paused, host_->now()));

  const bool is_in_place = change_.succession != nullptr;
  change_.outcome.set_in_place(is_in_place);
  if (replication_) replication_->switch_to(successor, is_in_place);
  if (cluster_) cluster_->switch_to(successor);
  if (!host_->is_simulated()) instance_->logs.start();
  if (is_in_place) change_.succession->carry_counts();
  retire_drops(former, successor, retired_drops_);
  gauges_due_ = 0;
  accept(plan_, 0);
}

// Returns when the ports were last read. If it throws, they are read again and nothing has changed.
Nanos Agent::pause_for(const EngineInstance& next) {
  // The kernel takes milliseconds over new routes, so packets do not wait for that.
  const bool has_new_routes =
      !std::ranges::equal(next.spec.message.ports(), instance_->spec.message.ports(), are_equal);
  if (has_new_routes) host_->change_routes(next.spec.config);
  Nanos paused = 0;
  try {
    if (nic_ && !nic_->withdraw_rules())
      throw OutOfTurn("cannot remove the flows from the SmartNIC, so nothing was changed");
    settle_and_finish_job(next.spec.placement);
    paused = host_->now();
    empty_engine();
  } catch (const std::exception&) {
    shared_state().set_rx_states(RxState::kOpen);
    accept(plan_, 0);
    if (has_new_routes) host_->change_routes(instance_->spec.config);
    throw;
  }
  host_->suspend();
  // Other chains may give a flow another task, and so another transmit queue.
  // No core runs now, so a port that is jammed must not end the change.
  if (!shared_state().tasks.empty()) try_wait_until([&] { return is_all_on_wire(shared_state()); });
  return paused;
}

void Agent::follow_change() {
  if (!change_.succession || !change_.succession->is_done()) return;
  change_.former->logs.stop(shared_state().core_context(0).io->time_of_day());
  note_flows(change_.succession->finish(), change_.outcome);
  change_.succession.reset();
  gauges_due_ = 0;
}

std::unique_ptr<EngineInstance> Agent::end_change(v1::ReconfigureResponse& outcome) {
  if (change_.succession) return nullptr;
  outcome.set_rebuilt(true);
  outcome.MergeFrom(change_.outcome);
  return std::move(change_.former);
}

void Agent::revise(std::string settings) {
  settings_ = std::move(settings);
  ++revision_;
}

void Agent::settle_and_finish_job(const Placement& placement) {
  coordinator_.aim_for(placement);
  wait_until([&] {
    coordinator_.step(host_->now());
    wake_for_job();
    return coordinator_.is_idle() && !shared_state().jobs.is_running();
  });
  if (replication_) replication_->settle();
}

void Agent::empty_engine() {
  shared_state().set_rx_states(RxState::kClosing);
  wait_until([&] { return is_closed_and_empty(shared_state()); });
}

void Agent::wait_until(const std::function<bool()>& condition) {
  if (!try_wait_until(condition))
    throw OutOfTurn("a core did not finish its work within 5 s, so nothing was changed");
}

bool Agent::try_wait_until(const std::function<bool()>& condition) {
  const Nanos start = host_->now();
  while (!condition()) {
    if (elapsed(start, host_->now()) > kLongestWaitForCores) return false;
    if (host_->is_simulated()) {
      host_->run_for(kRecheckPeriod);
    } else {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kRecheckPeriod));
    }
  }
  return true;
}

}  // namespace flowshift
