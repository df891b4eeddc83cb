#include "modules/bess/agent_module.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "flowshift/v1/telemetry.pb.h"
#include "module_graph.h"
#include "modules/bess/paused.h"

namespace flowshift::in_bess {
namespace {

using ReplayArg = bess::pb::FlowshiftArg::Replay;

constexpr const char* kDefaultAddress = "127.0.0.1:7470";

Rate rate_of(const ReplayArg& arg) {
  if (arg.has_speed()) return {Rate::Unit::kSpeed, arg.speed()};
  if (arg.has_pps()) return {Rate::Unit::kPacketsPerSecond, arg.pps()};
  if (arg.has_bps()) return {Rate::Unit::kBitsPerSecond, arg.bps()};
  return {};
}

ReplayOptions replay_options(const ReplayArg& arg) {
  if (arg.traces().empty()) throw std::invalid_argument("'replay.traces' must name a capture");
  const Rate rate = rate_of(arg);
  if (rate.is_paced() && (!std::isfinite(rate.value) || rate.value <= 0)) {
    throw std::invalid_argument("'replay' must have a positive rate, or none");
  }
  return {{arg.traces().begin(), arg.traces().end()},
          std::max<std::uint64_t>(arg.loops(), 1),
          rate,
          arg.out(),
          arg.flows(),
          arg.load(),
          arg.seed(),
          arg.preload(),
          arg.fresh_flows(),
          arg.pad(),
          arg.priority_short(),
          arg.priority_share()};
}

const char* state_of(const v1::Telemetry* telemetry) {
  if (telemetry == nullptr) return "unconfigured";
  if (telemetry->state() == v1::Telemetry::STATE_READY) return "ready";
  return telemetry->state() == v1::Telemetry::STATE_RUNNING ? "running" : "finished";
}

const char* name_of(v1::CoreLoad::Role role) {
  if (role == v1::CoreLoad::ROLE_WORKING) return "working";
  return role == v1::CoreLoad::ROLE_OFFLOADING ? "offloading" : "asleep";
}

}  // namespace

embedded::Core& ThreadPool::join(Module& module, std::optional<embedded::Sources> sources) {
  embedded::Core& core = worker_->add_core(std::move(sources));
  modules_.push_back(&module);
  return core;
}

void ThreadPool::disband(const Module& leaving) {
  const PausedTasks tasks(std::exchange(modules_, {}));
  worker_->shut_down("the BESS module '" + leaving.name() + "' was destroyed",
                     [&] { tasks.run(); });
}

Commands AgentModule::commands() {
  return {
      {"get_summary", "EmptyArg", MODULE_CMD_FUNC(&AgentModule::get_summary), Command::THREAD_SAFE},
      {"stop", "EmptyArg", MODULE_CMD_FUNC(&AgentModule::stop), Command::THREAD_SAFE}};
}

std::shared_ptr<ThreadPool> AgentModule::thread_pool_of(const std::string& name) {
  std::vector<std::shared_ptr<ThreadPool>> found;
  for (const auto& [module_name, module] : ModuleGraph::GetAllModules()) {
    const auto* agent = dynamic_cast<const AgentModule*>(module);
    if (agent != nullptr && (name.empty() || name == module_name))
      found.push_back(agent->thread_pool_);
  }
  if (found.size() == 1) return found.front();
  if (!name.empty()) throw std::invalid_argument("'agent': no Flowshift module is named " + name);
  throw std::invalid_argument(found.empty() ? "create a Flowshift module before its cores"
                                            : "'agent' must name one of the Flowshift modules");
}

void AgentModule::init(const bess::pb::FlowshiftArg& arg) {
  address_ = arg.listen().empty() ? kDefaultAddress : arg.listen();
  ServerOptions server{address_, arg.tls(), arg.insecure()};
  // `replay` and `run` use a Unix socket, and their configurations may name any file.
  if (address_.rfind("unix:", 0) != 0) {
    server.directories.emplace(arg.directories().begin(), arg.directories().end());
  }
  embedded::Settings settings{server, std::nullopt, current_worker.packet_pool()->pool()};
  if (arg.has_replay()) settings.replay = replay_options(arg.replay());
  thread_pool_ = std::make_shared<ThreadPool>(settings);
}

void AgentModule::DeInit() {
  if (thread_pool_) thread_pool_->disband(*this);
}

std::string AgentModule::GetDesc() const {
  return address_ + ", " + state_of(thread_pool_->worker().telemetry().get());
}

CommandResponse AgentModule::get_summary(const bess::pb::EmptyArg& /*arg*/) {
  const std::shared_ptr<const v1::Telemetry> telemetry = thread_pool_->worker().telemetry();
  bess::pb::FlowshiftCommandGetSummaryResponse summary;
  summary.set_state(state_of(telemetry.get()));
  if (telemetry) {
    const v1::Totals& totals = telemetry->totals();
    summary.set_packets_in(totals.packets_in());
    summary.set_packets_out(totals.packets_out());
    *summary.mutable_dropped() = totals.dropped();
    summary.set_reordered(totals.reordered());
    summary.set_flows(totals.flows());
    summary.set_shard_moves(totals.moves().shard());
    for (const v1::CoreLoad& core : telemetry->cores()) summary.add_roles(name_of(core.role()));
  }
  return CommandSuccess(summary);
}

CommandResponse AgentModule::stop(const bess::pb::EmptyArg& /*arg*/) {
  if (!thread_pool_->worker().telemetry())
    return CommandFailure(EINVAL, "the worker is not configured");
  thread_pool_->worker().stop();
  return CommandSuccess();
}

std::string role_of(const embedded::Worker& worker, std::size_t core) {
  const std::shared_ptr<const v1::Telemetry> telemetry = worker.telemetry();
  const auto index = static_cast<int>(core);
  const bool has_role = telemetry && index < telemetry->cores_size();
  return name_of(has_role ? telemetry->cores(index).role() : v1::CoreLoad::ROLE_ASLEEP);
}

}  // namespace flowshift::in_bess
