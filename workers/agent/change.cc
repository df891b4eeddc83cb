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

bool is_closed_and_empty(const Fabric& fabric) {
  const auto is_closed = [&](CoreId core) {
    return fabric.station(core).intake == Intake::kClosed;
  };
  return std::ranges::all_of(core_ids(fabric.config.planned_cores()), is_closed) &&
         fabric.packets_inside() == 0;
}

// It asks every core, since a host's patience with a jammed port runs from the first question.
bool is_all_on_wire(const Fabric& fabric) {
  const auto is_sending = [&](CoreId core) {
    const Station& station = fabric.station(core);
    return !station.io->is_on_wire(station.stats.packets_out.get());
  };
  return std::ranges::count_if(core_ids(fabric.config.cores), is_sending) == 0;
}

// Packets in must go on equalling packets out plus drops.
void retire_drops(const Fabric& former, const Fabric& next,
                  std::map<std::string, std::uint64_t>& retired) {
  const auto& entries = former.chains.catalogue().entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].function.empty() || next.chains.catalogue().find("", entries[i].name)) continue;
    for (const CoreId core : core_ids(former.config.cores)) {
      const std::uint64_t count = former.station(core).stats.named[i].get();
      if (count != 0) retired[entries[i].name] += count;
    }
  }
}

}  // namespace

std::optional<Blueprint> Agent::plan_change(v1::Config message) const {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  Blueprint blueprint = plant_->blueprint;
  v1::Config& merged = blueprint.message;
  merged.mutable_chains()->Swap(message.mutable_chains());
  merged.mutable_plugins()->Swap(message.mutable_plugins());
  merged.mutable_address_spaces()->Swap(message.mutable_address_spaces());
  merged.set_priority_match(message.priority_match());
  merged.set_first_come_first_served(message.first_come_first_served());
  merged.set_flow_timeout_ns(message.flow_timeout_ns());
  if (!message.directory().empty()) merged.set_directory(message.directory());
  if (google::protobuf::util::MessageDifferencer::Equals(merged, plant_->blueprint.message) &&
      !fabric().chains.reads_files()) {
    return std::nullopt;
  }

  // The host has adjusted the other fields.
  v1::Config with_files = merged;
  with_files.mutable_other_files()->MergeFrom(message.other_files());
  Config wanted = config_from(with_files);
  Config& config = blueprint.config;
  config.other_files = std::move(wanted.other_files);
  config.chains = std::move(wanted.chains);
  config.address_spaces = std::move(wanted.address_spaces);
  config.plugins = std::move(wanted.plugins);
  config.priority_match = std::move(wanted.priority_match);
  config.first_come_first_served = wanted.first_come_first_served;
  config.flow_timeout = wanted.flow_timeout;
  config.directory = std::move(wanted.directory);
  host_->check_change(config);
  blueprint.plan = plan_;
  blueprint.placement = complete_plan(blueprint.plan, config, fabric().queue_count());
  return blueprint;
}

void Agent::change(std::unique_ptr<Plant>& next, v1::ReconfigureResponse& outcome) {
  if (!is_running()) throw OutOfTurn("the worker is not running");
  const auto follow_plan = [&] { accept(plan_, 0); };
  Nanos paused = 0;
  try {
    if (nic_ && !nic_->withdraw_rules())
      throw OutOfTurn("the NIC does not give its flows back, so nothing was changed");
    settle_at(next->blueprint.placement);
    paused = host_->now();
    empty_engine();
  } catch (const OutOfTurn&) {
    fabric().set_intakes(Intake::kOpen);
    follow_plan();
    throw;
  }
  host_->suspend();
  // Other chains may give a flow another task, and so another transmit queue.
  if (!fabric().tasks.empty()) wait_until([&] { return is_all_on_wire(fabric()); });
  Fabric& heir = next->engine.fabric();
  if (nic_) {
    nic_->settle_accounts();
    nic_->switch_to(heir);
  }
  const Inheritance flows = succeed(plant_->engine.fabric(), plant_->logs, heir, next->logs);
  retire_drops(fabric(), heir, retired_drops_);
  coordinator_.switch_to(heir);
  meter_.switch_to(heir);
  plant_.swap(next);
  if (!host_->is_simulated()) plant_->logs.start();
  host_->resume(plant_->engine);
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
  fabric().set_intakes(Intake::kClosing);
  wait_until([&] { return is_closed_and_empty(fabric()); });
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
