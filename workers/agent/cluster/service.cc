// The WorkerService's part in a cluster.

#include <fmt/core.h>

#include "workers/agent/service.h"

namespace flowshift {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kStatusPeriod{100};
// Below the 30 s for which systemd and Kubernetes usually wait.
constexpr std::chrono::seconds kLongestDrain{20};
// A controller that is there withdraws the host well within this.
constexpr std::chrono::seconds kLongestWaitForController{3};
// Routers that follow no routing protocol never stop sending.
constexpr std::chrono::seconds kLongestWaitForRouters{3};

}  // namespace

ClusterMember& WorkerService::cluster() {
  if (agent().cluster() == nullptr) throw OutOfTurn("the worker is not a host of a cluster");
  if (!agent().is_running()) throw OutOfTurn("the worker is not running");
  return *agent().cluster();
}

grpc::Status WorkerService::WatchHost(Call* call, const v1::WatchHostRequest* /*request*/,
                                      grpc::ServerWriter<v1::HostStatus>* writer) {
  if (!watchers_.try_acquire())
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "too many callers are watching this worker already"};
  grpc::Status outcome;
  for (bool is_first = true; !call->IsCancelled(); is_first = false) {
    v1::HostStatus status;
    std::uint64_t seen = 0;
    outcome = serve([&] {
      status = cluster().status(host_->now());
      if (is_first && status.epoch() != 0) *status.mutable_map() = cluster().map();
      seen = cluster().version();
    });
    if (!outcome.ok() || !writer->Write(status)) break;
    // A move has many steps, and the controller needs only the last.
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::unique_lock lock(mutex_);
    cluster_changed_.wait_for(lock, kStatusPeriod, [&] { return cluster_version_ > seen; });
  }
  watchers_.release();
  return outcome;
}

grpc::Status WorkerService::SetClusterMap(Call* /*call*/, const v1::ClusterMap* request,
                                          v1::SetClusterMapResponse* /*response*/) {
  return serve([&] { cluster().set_map(*request, host_->now()); });
}

grpc::Status WorkerService::Drain(Call* /*call*/, const v1::DrainRequest* request,
                                  v1::DrainResponse* /*response*/) {
  return serve([&] {
    cluster().set_draining(!request->undo());
    note("drain", request->undo()
                      ? "an operator has undone the drain, so this host may get shards again"
                      : "an operator has asked to move this host's shards to the other hosts");
  });
}

void WorkerService::drain(const std::function<bool()>& is_hurried) {
  v1::HostStatus status;
  bool is_withdrawn = false;
  const auto look = [&] {
    return serve([&] {
             cluster().set_draining(true);
             status = cluster().status(host_->now());
             is_withdrawn = !cluster().is_next_hop();
           }).ok() &&
           status.drain_obstacle().empty() && !is_hurried();
  };
  if (!look() || status.epoch() == 0) return;
  note("drain", "this host is giving its shards to the other hosts before it stops");
  const Clock::time_point start = Clock::now();
  while (!status.is_drained()) {
    std::this_thread::sleep_for(kStatusPeriod / 4);
    if (look() && Clock::now() - start < (is_withdrawn ? kLongestDrain : kLongestWaitForController))
      continue;
    const std::string& obstacle = status.drain_obstacle();
    note("warning", fmt::format("this host stops before it is drained{}{}",
                                obstacle.empty() ? "" : ": ", obstacle));
    return;
  }
  for (const auto end = Clock::now() + kLongestWaitForRouters; Clock::now() < end;) {
    const std::uint64_t before = status.redirected_packets();
    std::this_thread::sleep_for(5 * kStatusPeriod);
    if (!look() || status.redirected_packets() == before) return;
  }
}

// While a host copies flows into new tables it sends no status, and so would seem dead.
void WorkerService::announce_pause(const EngineInstance* next) {
  if (next == nullptr) return;
  const SharedState& successor = next->engine.shared_state();
  if (!successor.config.cluster || successor.borrowed_store) return;
  const std::size_t most_flows = successor.config.max_flows;
  constexpr Nanos kPerFlow = 500;  // Twice what was measured.
  locked([&] { cluster().expect_pause(host_->now() + kSecond / 2 + most_flows * kPerFlow); });
  std::this_thread::sleep_for(kStatusPeriod / 2);
}

void WorkerService::report_cluster() {
  ClusterMember* const member = agent().cluster();
  if (member == nullptr) return;
  report_events(member->take_events());
  if (std::exchange(cluster_version_, member->version()) != member->version())
    cluster_changed_.notify_all();
}

}  // namespace flowshift
