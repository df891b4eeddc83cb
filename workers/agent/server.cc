#include "workers/agent/server.h"

#include <grpcpp/health_check_service_interface.h>

#include <chrono>

#include "workers/agent/listener.h"
#include "workers/agent/service.h"

namespace flowshift {

// The keys are read first, since opening the ports ends a daemon's privileges.
struct Server::Parts {
  Parts(Host& host, const ServerOptions& options)
      : listener(options), service(host, options), server(listener.serve(service)) {}

  Listener listener;
  WorkerService service;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(Host& host, const ServerOptions& options)
    : parts_(std::make_unique<Parts>(host, options)) {
  grpc::HealthCheckServiceInterface* health = parts_->server->GetHealthCheckService();
  parts_->service.begin([health](bool is_running) {
    health->SetServingStatus(v1::Worker::service_full_name(), is_running);
    health->SetServingStatus(is_running);
  });
}

Server::~Server() { close(); }

std::shared_ptr<const v1::Telemetry> Server::telemetry() const {
  return parts_->service.telemetry();
}

std::optional<Failure> Server::failure() const {
  const auto last = telemetry();
  if (!last || !last->has_failure()) return std::nullopt;
  return Failure{.message = last->failure().message()};
}

void Server::unless_configured(const std::function<void()>& change) {
  parts_->service.unless_configured(change);
}

void Server::stop() { parts_->service.stop(); }

void Server::close() {
  parts_->service.close();
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
}

}  // namespace flowshift
