#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include <memory>
#include <string>

#include "workers/agent/server_options.h"

namespace flowshift {

// Where the API is served, and to whom.
class Listener {
 public:
  // Reads the keys. Throws std::invalid_argument, or std::runtime_error if the address is in use.
  explicit Listener(const ServerOptions& options);

  // With health checks and reflection. Throws std::runtime_error.
  std::unique_ptr<grpc::Server> serve(grpc::Service& service) const;

 private:
  std::string address_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
};

}  // namespace flowshift
