#pragma once

#include <functional>
#include <semaphore>
#include <utility>

#include "flowshift/v1/worker.grpc.pb.h"
#include "workers/agent/roles.h"

namespace flowshift {

// Passes each call on to `api`, if its caller has the role that it needs. A call that is missing
// here is UNIMPLEMENTED for everyone.
class GuardedService final : public v1::Worker::Service {
 public:
  using Api = v1::Worker::Service;
  using Call = grpc::ServerContext;
  using Check = std::function<grpc::Status(const Call&, Role needed)>;

  GuardedService(Api& api, Check check) : api_(&api), check_(std::move(check)) {}

  grpc::Status Describe(Call* call, const v1::DescribeRequest* in, v1::Description* out) override {
    return forward(Role::kRead, &Api::Describe, call, in, out);
  }
  grpc::Status ListFlows(Call* call, const v1::ListFlowsRequest* in,
                         v1::ListFlowsResponse* out) override {
    return forward(Role::kRead, &Api::ListFlows, call, in, out);
  }
  grpc::Status EndFlows(Call* call, const v1::ListFlowsRequest* in,
                        v1::EndFlowsResponse* out) override {
    return forward(Role::kControl, &Api::EndFlows, call, in, out);
  }
  grpc::Status Configure(Call* call, const v1::ConfigureRequest* in,
                         v1::ConfigureResponse* out) override {
    return forward(Role::kControl, &Api::Configure, call, in, out);
  }
  grpc::Status Start(Call* call, const v1::StartRequest* in, v1::StartResponse* out) override {
    return forward(Role::kControl, &Api::Start, call, in, out);
  }
  grpc::Status SubmitPlan(Call* call, const v1::SubmitPlanRequest* in,
                          v1::SubmitPlanResponse* out) override {
    return forward(Role::kControl, &Api::SubmitPlan, call, in, out);
  }
  grpc::Status AdjustFunction(Call* call, const v1::AdjustFunctionRequest* in,
                              v1::AdjustFunctionResponse* out) override {
    return forward(Role::kControl, &Api::AdjustFunction, call, in, out);
  }
  grpc::Status Stop(Call* call, const v1::StopRequest* in, v1::StopResponse* out) override {
    return forward(Role::kControl, &Api::Stop, call, in, out);
  }
  grpc::Status Reconfigure(Call* call, const v1::ReconfigureRequest* in,
                           v1::ReconfigureResponse* out) override {
    return forward(Role::kControl, &Api::Reconfigure, call, in, out);
  }
  grpc::Status Move(Call* call, const v1::MoveRequest* in, v1::MoveResponse* out) override {
    return forward(Role::kControl, &Api::Move, call, in, out);
  }
  grpc::Status Lead(Call* call, const v1::LeadRequest* in,
                    grpc::ServerWriter<v1::Lease>* out) override {
    return forward(Role::kControl, &Api::Lead, call, in, out);
  }
  grpc::Status WatchFlows(Call* call, const v1::WatchFlowsRequest* in,
                          grpc::ServerWriter<v1::FlowChanges>* out) override {
    return forward(Role::kPeer, &Api::WatchFlows, call, in, out);
  }
  grpc::Status WatchHost(Call* call, const v1::WatchHostRequest* in,
                         grpc::ServerWriter<v1::HostStatus>* out) override {
    return forward(Role::kControl, &Api::WatchHost, call, in, out);
  }
  grpc::Status SetClusterMap(Call* call, const v1::ClusterMap* in,
                             v1::SetClusterMapResponse* out) override {
    return forward(Role::kControl, &Api::SetClusterMap, call, in, out);
  }
  grpc::Status Drain(Call* call, const v1::DrainRequest* in, v1::DrainResponse* out) override {
    return forward(Role::kControl, &Api::Drain, call, in, out);
  }
  grpc::Status WatchTelemetry(Call* call, const v1::WatchTelemetryRequest* in,
                              grpc::ServerWriter<v1::Telemetry>* out) override {
    if (check_(*call, Role::kControl).ok()) return api_->WatchTelemetry(call, in, out);
    if (!readers_.try_acquire())
      return {grpc::StatusCode::RESOURCE_EXHAUSTED,
              "too many callers are watching this worker already"};
    grpc::Status status = forward(Role::kRead, &Api::WatchTelemetry, call, in, out);
    readers_.release();
    return status;
  }

 private:
  // Those who may only read must leave streams for a controller.
  static constexpr int kMostReaders = 16;

  template <typename Method, typename Request, typename Response>
  grpc::Status forward(Role needed, Method method, Call* call, const Request* in, Response* out) {
    const grpc::Status verdict = check_(*call, needed);
    return verdict.ok() ? (api_->*method)(call, in, out) : verdict;
  }

  Api* api_;
  Check check_;
  std::counting_semaphore<> readers_{kMostReaders};
};

}  // namespace flowshift
