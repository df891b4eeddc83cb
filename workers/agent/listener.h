#pragma once

#include <grpcpp/security/credentials.h>

#include <memory>
#include <vector>

#include "flowshift/v1/worker.grpc.pb.h"
#include "workers/agent/server_options.h"

namespace flowshift {

// Where the API is served, and to whom. With TLS a caller's certificate decides, and without it
// the caller's user.
class Listener {
 public:
  // Reads the keys. Throws std::invalid_argument, or std::runtime_error if the address is in use.
  explicit Listener(const ServerOptions& options);
  ~Listener();

  // Once, with health checks and reflection. Throws std::runtime_error.
  void serve(v1::Worker::Service& api);
  // What the health checks say.
  void set_serving(bool is_serving);
  // No call reaches the API after this returns.
  void shut_down();

 private:
  class Endpoint;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
};

// From a folder like that of ServerOptions::tls. Without one, there is no TLS.
std::shared_ptr<grpc::ChannelCredentials> callers_credentials_in(const std::string& folder);

}  // namespace flowshift
