#include "workers/agent/service.h"

#include <fmt/core.h>
#include <pthread.h>

#include <chrono>

#include "workers/agent/check.h"
#include "workers/agent/port_reports.h"
#include "workers/agent/upgrade/successor.h"
#include "workers/base/text.h"
#include "workers/nf/file_access.h"

namespace flowshift {

using namespace std::chrono_literals;

namespace {

class Busy : public OutOfTurn {
 public:
  using OutOfTurn::OutOfTurn;
};

// A message travels in a header, which gRPC limits.
grpc::Status failed(grpc::StatusCode code, const std::exception& error) {
  constexpr std::size_t kLongestMessage = 2000;
  return {code, valid_utf8(std::string(error.what()).substr(0, kLongestMessage))};
}

grpc::Status status_of(const std::function<void()>& call) try {
  call();
  return grpc::Status::OK;
} catch (const std::invalid_argument& error) {
  return failed(grpc::StatusCode::INVALID_ARGUMENT, error);
} catch (const Busy& error) {
  return failed(grpc::StatusCode::RESOURCE_EXHAUSTED, error);
} catch (const OutOfTurn& error) {
  return failed(grpc::StatusCode::FAILED_PRECONDITION, error);
} catch (const Overtaken& error) {
  return failed(grpc::StatusCode::ABORTED, error);
} catch (const std::exception& error) {
  return failed(grpc::StatusCode::INTERNAL, error);
}

}  // namespace

WorkerService::WorkerService(Host& host, ServerOptions options, std::optional<PeerOptions> peer,
                             std::optional<ClusterOptions> cluster)
    : host_(&host),
      options_(std::move(options)),
      agent_options_{.state_file = options_.state_file,
                     .peer = std::move(peer),
                     .cluster = std::move(cluster),
                     .complete_tick = options_.complete_tick,
                     .is_upgradable = options_.upgrade.listener >= 0,
                     .is_successor = options_.upgrade.predecessor >= 0} {
  if (options_.directories)
    agent_options_.file_access = std::make_shared<FileAccess>(*options_.directories);
  if (options_.own_configuration) {
    v1::ConfigureRequest request;
    if (!request.ParseFromString(*options_.own_configuration)) {
      throw std::runtime_error("the configuration is not a ConfigureRequest");
    }
    if (const auto& flows = agent_.emplace(host, request, agent_options_).restored()) {
      note("restored", fmt::format("restored {} flows from {}; {} did not fit the chains",
                                   flows->kept, options_.state_file, flows->ended));
    }
  }
  if (agent_ && agent_->cluster() != nullptr)
    followers_.release(kMostFollowersInCluster - kMostFollowers);
  if (agent_options_.file_access) agent_options_.file_access->seal();
}

void WorkerService::begin(std::function<void(bool)> on_health) {
  locked([&] {
    on_health_ = std::move(on_health);
    if (options_.own_configuration) start_daemon();
    on_health_(is_forwarding());
  });
  control_thread_ = std::thread([this] { control(); });
}

void WorkerService::start_daemon() {
  if (agent_options_.is_successor) {
    succeed_running_worker(agent(), options_.upgrade);
    const Inheritance flows = agent().restored().value_or(Inheritance{});
    note("restored", fmt::format("took over {} flows from the running worker", flows.kept));
  } else {
    agent().start({});
  }
  for (const std::string& warning : agent().telemetry()->warnings()) note("warning", warning);
  note_port_events(0);
  note("started", "forwarding; the API is at " + options_.address);
}

void WorkerService::with_agent(const std::function<void(Agent&)>& step) {
  locked([&] {
    const auto before = agent().telemetry();
    step(agent());
    if (agent().telemetry() != before) report_tick(*before);
  });
}

std::unique_lock<std::timed_mutex> WorkerService::take_turn() {
  std::unique_lock turn(slow_call_, std::chrono::system_clock::now() + 2s);
  if (!turn)
    throw Busy("another change of chains, search for flows or upgrade is under way; try again");
  return turn;
}

std::shared_ptr<const v1::Telemetry> WorkerService::telemetry() {
  const std::scoped_lock lock(mutex_);
  return agent_ ? agent_->telemetry() : nullptr;
}

void WorkerService::unless_configured(const std::function<void()>& change) {
  const std::scoped_lock lock(mutex_);
  if (!agent_) change();
}

grpc::Status WorkerService::stop() {
  return serve([&] { agent().stop(); });
}

void WorkerService::close() {
  if (!control_thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    if (agent_ && agent_->is_running()) agent_->stop_input();
  }
  changed_.notify_one();
  control_thread_.join();
}

grpc::Status WorkerService::Configure(Call* /*call*/, const v1::ConfigureRequest* request,
                                      v1::ConfigureResponse* response) {
  return serve([&] {
    if (agent_) throw OutOfTurn("the worker is configured already");
    const SharedState& shared_state =
        agent_.emplace(*host_, *request, agent_options_).shared_state();
    response->set_cores(shared_state.config.planned_cores());
    response->set_shards(shared_state.config.shards);
    response->set_queues(shared_state.queue_count());
    response->set_simulated(host_->is_simulated());
  });
}

grpc::Status WorkerService::Start(Call* /*call*/, const v1::StartRequest* request,
                                  v1::StartResponse* /*response*/) {
  return serve([&] {
    leadership_.admit(request->epoch());
    agent().start(*request);
    if (on_health_) on_health_(is_forwarding());
  });
}

grpc::Status WorkerService::SubmitPlan(Call* /*call*/, const v1::SubmitPlanRequest* request,
                                       v1::SubmitPlanResponse* /*response*/) {
  return serve([&] {
    leadership_.admit(request->epoch());
    agent().submit(*request);
  });
}

grpc::Status WorkerService::AdjustFunction(Call* /*call*/, const v1::AdjustFunctionRequest* request,
                                           v1::AdjustFunctionResponse* /*response*/) {
  return serve([&] {
    agent().adjust(*request);
    note("adjusted", "adjusted " + request->function());
  });
}

grpc::Status WorkerService::Move(Call* /*call*/, const v1::MoveRequest* request,
                                 v1::MoveResponse* /*response*/) {
  return serve([&] { agent().move(*request); });
}

grpc::Status WorkerService::Stop(Call* /*call*/, const v1::StopRequest* /*request*/,
                                 v1::StopResponse* /*response*/) {
  return stop();
}

grpc::Status WorkerService::WatchTelemetry(Call* call, const v1::WatchTelemetryRequest* request,
                                           grpc::ServerWriter<v1::Telemetry>* writer) {
  if (grpc::Status status = serve([&] { agent(); }); !status.ok()) return status;
  if (!watchers_.try_acquire())
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "too many callers are watching this worker already"};
  std::shared_ptr<const v1::Telemetry> sent;
  bool has_finished = false;
  while (!call->IsCancelled() && !has_finished) {
    auto latest = tick_after(sent.get());
    if (latest == sent) continue;
    const bool is_skipped = sent && latest->steady() && request->skip_steady();
    sent = std::move(latest);
    if (!is_skipped && !writer->Write(*sent)) break;
    has_finished = sent->state() == v1::Telemetry::STATE_FINISHED;
  }
  watchers_.release();
  return has_finished ? grpc::Status::OK : grpc::Status::CANCELLED;
}

grpc::Status WorkerService::WatchFlows(Call* call, const v1::WatchFlowsRequest* request,
                                       grpc::ServerWriter<v1::FlowChanges>* writer) {
  if (!followers_.try_acquire())
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "too many workers are copying this worker's flows already"};
  std::shared_ptr<FlowFeed> feed;
  const grpc::Status status = serve([&] { feed = agent().watch_flows(*request); });
  while (status.ok() && !call->IsCancelled()) {
    const FlowMessage message = feed->queue.pop(20ms);
    if (message ? !writer->Write(*message) : telemetry()->state() == v1::Telemetry::STATE_FINISHED)
      break;
  }
  followers_.release();
  return status;
}

grpc::Status WorkerService::Lead(Call* call, const v1::LeadRequest* request,
                                 grpc::ServerWriter<v1::Lease>* writer) {
  v1::Lease lease;
  grpc::Status status = serve([&] { lease.set_epoch(leadership_.grant(request->controller())); });
  if (!status.ok()) return status;
  note("led", request->controller() + " now leads this worker");
  if (writer->Write(lease)) {
    while (!call->IsCancelled()) std::this_thread::sleep_for(50ms);
  }
  note("unled", request->controller() +
                    " has stopped leading this worker, which keeps forwarding by its last plan");
  const std::scoped_lock lock(mutex_);
  leadership_.release();
  return grpc::Status::CANCELLED;
}

grpc::Status WorkerService::Describe(Call* /*call*/, const v1::DescribeRequest* /*request*/,
                                     v1::Description* response) {
  return serve([&] {
    response->set_version(FLOWSHIFT_VERSION);
    response->set_controller(leadership_.leader());
    response->set_daemon(options_.own_configuration.has_value());
    if (!agent_) return;
    *response->mutable_telemetry() = *agent_->telemetry();
    response->set_settings(agent_->settings());
    response->set_revision(agent_->revision());
    agent_->describe_history(*response);
  });
}

grpc::Status WorkerService::Reconfigure(Call* /*call*/, const v1::ReconfigureRequest* request,
                                        v1::ReconfigureResponse* response) {
  return serve_slowly([&] { reconfigure(*request, *response); });
}

// Chains can take seconds to build and old tables to free, so neither holds up the agent.
void WorkerService::reconfigure(const v1::ReconfigureRequest& request,
                                v1::ReconfigureResponse& response) {
  v1::Config config = request.config();
  if (options_.own_configuration) config.clear_directory();
  const SharedState* running = nullptr;
  std::optional<ChainSet> trial;
  std::unique_ptr<EngineInstance> instance;
  const auto build = [&]() -> const ChainSet& {
    std::optional<EngineSpec> spec;
    locked([&] {
      if (request.revision() != agent().revision())
        throw Overtaken("another change was applied meanwhile; try again");
      spec = agent().plan_change(std::move(config));
      running = &agent().shared_state();
    });
    if (!spec) return running->chains;
    if (request.check_only()) {
      const ChainSet& chains = trial.emplace(spec->config);
      if (!spec->message.discard_logs()) LogWriter::check(chains);
      return chains;
    }
    instance = std::make_unique<EngineInstance>(*std::move(spec), offer_store_of(*running));
    if (SharedState& next = instance->engine.shared_state(); !next.borrowed_store)
      next.memory.prepare_to_replace(running->memory);
    return instance->engine.shared_state().chains;
  };
  const auto build_and_check = [&]() -> const ChainSet& {
    const ChainSet& chains = build();
    if (running->config.cluster && !chains.steering().agrees_with(running->chains.steering())) {
      throw ConfigError(ConfigPath() / "chains",
                        "this change would put flows into other shards, so stop all hosts of the "
                        "cluster and start them with the new configuration");
    }
    return chains;
  };
  check_chains(build_and_check, *response.mutable_problems());
  if (!response.problems().problems().empty()) return;

  const auto readjust = [&](const ChainSet& next) {
    std::vector<ConfigProblem> warnings;
    Adjustments made = agent().adjustments().replay(running->chains, next, warnings);
    add_warnings(warnings, *response.mutable_problems());
    return made;
  };
  if (request.check_only()) {
    if (trial) locked([&] { readjust(*trial); });
    response.set_rebuilt(trial.has_value());
    return;
  }
  const bool rebuilds = instance != nullptr;
  announce_pause(instance.get());
  locked([&] {
    if (rebuilds) {
      instance->adjustments = readjust(instance->engine.shared_state().chains);
      agent().change(std::move(instance));
    }
    agent().revise(request.settings());
  });
  for (std::unique_ptr<EngineInstance> former; rebuilds && !former;
       std::this_thread::sleep_for(1ms)) {
    const std::scoped_lock lock(mutex_);
    former = agent().end_change(response);
  }
  note("reconfigured",
       rebuilds ? fmt::format("new chains: {} flows kept and {} ended, in a pause of {} us",
                              response.flows_kept(), response.flows_ended(),
                              response.pause_ns() / kMicrosecond)
                : "new settings, with the same chains");
}

grpc::Status WorkerService::ListFlows(Call* call, const v1::ListFlowsRequest* request,
                                      v1::ListFlowsResponse* response) {
  return serve_slowly([&] {
    FlowSearch search(*request, *response);
    run_search(*call, search);
  });
}

grpc::Status WorkerService::EndFlows(Call* call, const v1::ListFlowsRequest* request,
                                     v1::EndFlowsResponse* response) {
  return serve_slowly([&] {
    v1::ListFlowsResponse none;
    FlowSearch search(*request, none, FlowScan::Action::kEnd);
    run_search(*call, search);
    response->set_ended(search.ended());
    note("flows_ended", fmt::format("an operator ended {} flows", search.ended()));
  });
}

void WorkerService::run_search(const Call& call, FlowSearch& search) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  for (bool is_done = false; !is_done; std::this_thread::sleep_for(100us)) {
    if (call.IsCancelled() || std::chrono::steady_clock::now() > deadline) {
      throw OutOfTurn("the search for flows did not finish within 60 s");
    }
    const std::scoped_lock lock(mutex_);
    if (!agent().is_running()) throw OutOfTurn("the worker is not running");
    is_done = agent().advance(search);
  }
}

bool WorkerService::is_forwarding() const {
  if (!agent_ || !agent_->is_running() || !are_ports_up(*agent_->telemetry())) return false;
  if (agent_->cluster() != nullptr) return agent_->cluster()->is_live();
  return agent_->replication() == nullptr || !agent_->replication()->awaits_first_copy();
}

Agent& WorkerService::agent() {
  if (!agent_) throw OutOfTurn("the worker is not configured yet");
  return *agent_;
}

void WorkerService::locked(const std::function<void()>& step) {
  const std::scoped_lock lock(mutex_);
  changed_.notify_one();
  if (closing_) throw OutOfTurn("the worker is shutting down");
  step();
}

grpc::Status WorkerService::serve(const std::function<void()>& step) {
  return status_of([&] { locked(step); });
}

grpc::Status WorkerService::serve_slowly(const std::function<void()>& steps) {
  return status_of([&] {
    const auto turn = take_turn();
    steps();
  });
}

// Gives up after a while, so that the caller can notice a client that has gone.
std::shared_ptr<const v1::Telemetry> WorkerService::tick_after(const v1::Telemetry* seen) {
  std::unique_lock lock(mutex_);
  ticked_.wait_for(lock, 100ms, [&] { return agent().telemetry().get() != seen; });
  return agent().telemetry();
}

void WorkerService::control() {
  pthread_setname_np(pthread_self(), "agent");
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || (agent_ && agent_->is_running()); });
    if (!agent_ || !agent_->is_running()) return;
    const auto before = agent_->telemetry();
    const Nanos rest = agent_->step();
    if (Replication* replication = agent_->replication()) report_events(replication->take_events());
    report_cluster();
    if (agent().telemetry() != before) report_tick(*before);
    if (rest == kNever) continue;
    if (host_->is_simulated()) {
      changed_.wait(lock, [&] { return closing_ || !agent_->awaits_answer(); });
      // Not `rest`, if the answer brought a plan.
      host_->run_for(agent().telemetry() == before ? rest : 0);
    } else {
      changed_.wait_for(lock, std::chrono::nanoseconds(rest));
    }
  }
}

void WorkerService::report_events(const Events& events) {
  for (const auto& [event, message] : events) {
    on_health_(is_forwarding());
    note(event, message);
  }
}

void WorkerService::report_tick(const v1::Telemetry& before) {
  ticked_.notify_all();
  const v1::Telemetry& tick = *agent().telemetry();
  for (const std::string& warning : tick.warnings()) {
    if (std::ranges::count(before.warnings(), warning) == 0) note("warning", warning);
  }
  note_port_events(port_events_in(before));
  const bool has_finished = tick.state() == v1::Telemetry::STATE_FINISHED;
  if (has_finished || are_ports_up(tick) != are_ports_up(before)) on_health_(is_forwarding());
  if (!has_finished) return;
  if (const auto flows = agent().saved()) {
    note("saved", fmt::format("saved {} flows to {}", *flows, options_.state_file));
  }
  note("finished", fmt::format("{} packets in, {} out", tick.totals().packets_in(),
                               tick.totals().packets_out()));
}

void WorkerService::note_port_events(std::uint64_t after) {
  for (const v1::PortEvent& event : agent().telemetry()->port_events()) {
    if (event.number() > after) note(event.name(), event.message());
  }
}

void WorkerService::note(std::string_view event, const std::string& message) const {
  if (options_.on_event) options_.on_event(event, message);
}

}  // namespace flowshift
