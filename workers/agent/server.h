#pragma once

#include <functional>
#include <memory>
#include <string>

#include "workers/agent/host.h"

namespace flowshift {

namespace v1 {
class Telemetry;
}

// Serves the gRPC API for a host, and runs the agent on a control thread.
class Server {
 public:
  // `address` is in gRPC's syntax, such as unix:/run/flowshift.sock. Throws std::runtime_error.
  Server(Host& host, const std::string& address);
  ~Server();

  // The latest tick; null until the worker is configured.
  std::shared_ptr<const v1::Telemetry> telemetry() const;
  // No configuration comes while `change` runs.
  void unless_configured(const std::function<void()>& change);
  // As the API's Stop, if the worker is configured.
  void stop();
  // Drains a running worker and stops serving, as the destructor does.
  void close();

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace flowshift
