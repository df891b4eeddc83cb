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
constexpr Nanos kLookAgain = 50 * kMicrosecond;

bool is_closed_and_empty(const SharedState& shared_state) {
  const auto is_closed = [&](CoreId core) {
    return shared_state.core_context(core).rx_state == RxState::kClosed;
  };
  return std::ranges::all_of(core_ids(shared_state.config.planned_cores()), is_closed) &&
         shared_state.packets_inside() == 0;
}

// It asks every core, since a host's patience with a jammed port runs from the first question.
bool is_all_on_wire(const SharedState& shared_state) {
  const auto is_sending = [&](CoreId core) {
    const CoreContext& core_context = shared_state.core_context(core);
    return !core_context.io->is_on_wire(core_context.stats.packets_out.get());
  };
  return std::ranges::count_if(core_ids(shared_state.config.cores), is_sending) == 0;
}

bool have_same_role(const PortTraits& a, const PortTraits& b) {
  return a.name == b.name && a.is_routed == b.is_routed;
}

// Packets in must go on equalling packets out plus drops.
void retire_drops(const SharedState& former, const SharedState& next,
                  std::map<std::string, std::uint64_t>& retired) {
  const auto& entries = former.chains.counter_registry().entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].function.empty() || next.chains.counter_registry().find("", entries[i].name))
      continue;
    for (const CoreId core : core_ids(former.config.cores)) {
      const std::uint64_t count = former.core_context(core).stats.named[i].get();
      if (count != 0) retired[entries[i].name] += count;
    }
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
  if (google::protobuf::util::MessageDifferencer::Equals(merged, instance_->spec.message) &&
      !shared_state().chains.reads_files()) {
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
    throw ConfigError(ConfigPath() / "ports", "can change only in their addresses and routes");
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

void Agent::change(std::unique_ptr<EngineInstance>& next, v1::ReconfigureResponse& outcome) {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  const auto follow_plan = [&] { accept(plan_, 0); };
  Nanos paused = 0;
  try {
    if (nic_ && !nic_->withdraw_rules())
      throw OutOfTurn("the NIC does not give its flows back, so nothing was changed");
    settle_at(next->spec.placement);
    paused = host_->now();
    empty_engine();
    host_->change_routes(next->spec.config);
  } catch (const std::exception&) {
    shared_state().set_rx_states(RxState::kOpen);
    follow_plan();
    throw;
  }
  host_->suspend();
  // Other chains may give a flow another task, and so another transmit queue.
  if (!shared_state().tasks.empty()) wait_until([&] { return is_all_on_wire(shared_state()); });
  SharedState& importer = next->engine.shared_state();
  if (nic_) {
    nic_->settle_accounts();
    nic_->switch_to(importer);
  }
  const Inheritance flows =
      succeed(instance_->engine.shared_state(), instance_->logs, importer, next->logs);
  retire_drops(shared_state(), importer, retired_drops_);
  coordinator_.switch_to(importer);
  meter_.switch_to(importer);
  instance_.swap(next);
  gauges_due_ = 0;
  if (!host_->is_simulated()) instance_->logs.start();
  host_->resume(instance_->engine);
  follow_plan();

  outcome.set_rebuilt(true);
  outcome.set_flows_kept(flows.kept);
  outcome.set_flows_ended(flows.ended);
  outcome.set_pause_ns(elapsed(paused, host_->now()));
}

void Agent::revise(std::string settings) {
  settings_ = std::move(settings);
  ++revision_;
}

void Agent::settle_at(const Placement& placement) {
  coordinator_.aim_for(placement);
  wait_until([&] {
    coordinator_.step(host_->now());
    return coordinator_.is_idle();
  });
}

void Agent::empty_engine() {
  shared_state().set_rx_states(RxState::kClosing);
  wait_until([&] { return is_closed_and_empty(shared_state()); });
}

void Agent::wait_until(const std::function<bool()>& is_so) {
  const Nanos deadline = host_->now() + kLongestWaitForCores;
  while (!is_so()) {
    if (host_->now() > deadline) throw OutOfTurn("a core does not answer, so nothing was changed");
    if (host_->is_simulated()) {
      host_->run_for(kLookAgain);
    } else {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kLookAgain));
    }
  }
}

}  // namespace flowshift
