#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <semaphore>
#include <thread>

#include "flowshift/v1/worker.grpc.pb.h"
#include "workers/agent/agent.h"
#include "workers/agent/leadership.h"
#include "workers/agent/server_options.h"

namespace flowshift {

// The API's calls, and the control thread that steps the agent between them.
class WorkerService final : public v1::Worker::Service {
 public:
  // A daemon is configured when this returns.
  WorkerService(Host& host, ServerOptions options, std::optional<PeerOptions> peer = {},
                std::optional<ClusterOptions> cluster = {});
  ~WorkerService() override { close(); }

  // Once, when the API is being served. `on_health` hears when traffic begins and ends.
  void begin(std::function<void(bool)> on_health);
  // See Server.
  std::shared_ptr<const v1::Telemetry> telemetry();
  void unless_configured(const std::function<void()>& change);
  grpc::Status stop();
  void drain(const std::function<bool()>& is_hurried);
  void close();

  // For an upgrade. The first two throw OutOfTurn.
  void with_agent(const std::function<void(Agent&)>& step);
  // No change or search runs while the caller has it.
  std::unique_lock<std::timed_mutex> take_turn();
  void note(std::string_view event, const std::string& message) const;

  using Call = grpc::ServerContext;
  grpc::Status Configure(Call* call, const v1::ConfigureRequest* request,
                         v1::ConfigureResponse* response) override;
  grpc::Status Start(Call* call, const v1::StartRequest* request,
                     v1::StartResponse* response) override;
  grpc::Status SubmitPlan(Call* call, const v1::SubmitPlanRequest* request,
                          v1::SubmitPlanResponse* response) override;
  grpc::Status AdjustFunction(Call* call, const v1::AdjustFunctionRequest* request,
                              v1::AdjustFunctionResponse* response) override;
  grpc::Status Stop(Call* call, const v1::StopRequest* request,
                    v1::StopResponse* response) override;
  grpc::Status WatchTelemetry(Call* call, const v1::WatchTelemetryRequest* request,
                              grpc::ServerWriter<v1::Telemetry>* writer) override;
  grpc::Status Lead(Call* call, const v1::LeadRequest* request,
                    grpc::ServerWriter<v1::Lease>* writer) override;
  grpc::Status Describe(Call* call, const v1::DescribeRequest* request,
                        v1::Description* response) override;
  grpc::Status Reconfigure(Call* call, const v1::ReconfigureRequest* request,
                           v1::ReconfigureResponse* response) override;
  grpc::Status ListFlows(Call* call, const v1::ListFlowsRequest* request,
                         v1::ListFlowsResponse* response) override;
  grpc::Status EndFlows(Call* call, const v1::ListFlowsRequest* request,
                        v1::EndFlowsResponse* response) override;
  grpc::Status Move(Call* call, const v1::MoveRequest* request,
                    v1::MoveResponse* response) override;
  grpc::Status WatchFlows(Call* call, const v1::WatchFlowsRequest* request,
                          grpc::ServerWriter<v1::FlowChanges>* writer) override;
  grpc::Status WatchHost(Call* call, const v1::WatchHostRequest* request,
                         grpc::ServerWriter<v1::HostStatus>* writer) override;
  grpc::Status SetClusterMap(Call* call, const v1::ClusterMap* request,
                             v1::SetClusterMapResponse* response) override;
  grpc::Status Drain(Call* call, const v1::DrainRequest* request,
                     v1::DrainResponse* response) override;

 private:
  // More than one, since a peer that was cut off may call again before its old call has ended.
  static constexpr int kMostFollowers = 4;
  static constexpr int kMostFollowersInCluster = kMaxHosts + 16;
  // It does not count the stream that Lead keeps open.
  static constexpr int kMostWatchers = 31;

  void note_port_events(std::uint64_t after);
  // What the health checks say.
  bool is_forwarding() const;
  Agent& agent();
  ClusterMember& cluster();
  void locked(const std::function<void()>& step);
  grpc::Status serve(const std::function<void()>& step);
  grpc::Status serve_slowly(const std::function<void()>& steps);
  void run_search(const Call& call, FlowSearch& search);
  void reconfigure(const v1::ReconfigureRequest& request, v1::ReconfigureResponse& response);
  std::shared_ptr<const v1::Telemetry> tick_after(const v1::Telemetry* seen);
  void control();
  void report_events(const Events& events);
  void report_cluster();
  void announce_pause(const EngineInstance* next);
  void report_tick(const v1::Telemetry& before);
  void start_daemon();

  Host* host_;
  ServerOptions options_;
  AgentOptions agent_options_;
  std::function<void(bool)> on_health_;
  std::counting_semaphore<> watchers_{kMostWatchers};
  std::counting_semaphore<> followers_{kMostFollowers};
  std::timed_mutex slow_call_;  // Such a call needs the same engine throughout.

  std::mutex mutex_;  // Guards the rest, and the host. Cores never take it.
  std::condition_variable changed_;
  std::condition_variable ticked_;
  std::condition_variable cluster_changed_;
  std::uint64_t cluster_version_ = 0;
  std::optional<Agent> agent_;
  Leadership leadership_;
  bool closing_ = false;
  std::thread control_thread_;
};

}  // namespace flowshift
