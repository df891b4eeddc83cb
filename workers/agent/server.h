#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "workers/agent/server_options.h"
#include "workers/host/host.h"

namespace flowshift {

// Serves the gRPC API for a host, and runs the agent on a control thread.
class Server {
 public:
  // Throws std::invalid_argument for what its operator must mend, and std::runtime_error.
  Server(Host& host, const ServerOptions& options);
  ~Server();

  // The latest tick; null until the worker is configured.
  std::shared_ptr<const v1::Telemetry> telemetry() const;
  std::optional<Failure> failure() const;
  // No configuration comes while `change` runs.
  void unless_configured(const std::function<void()>& change);
  // As the API's Stop, if the worker is configured.
  void stop();
  // For a host of a cluster: returns once its shards are elsewhere, or cannot be moved, or
  // `is_hurried` returns true.
  void drain(const std::function<bool()>& is_hurried);
  // Drains a running worker and stops serving, as the destructor does.
  void close();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace flowshift
