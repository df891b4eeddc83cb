#pragma once

#include <memory>
#include <string>

#include "workers/agent/host.h"

namespace flowshift {

// Serves the gRPC API for a host, and runs the agent on a control thread.
class Server {
 public:
  // `address` is in gRPC's syntax, such as unix:/run/flowshift.sock. Throws std::runtime_error.
  Server(Host& host, const std::string& address);
  // Drains a running worker first.
  ~Server();

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace flowshift
