#pragma once

#include <memory>
#include <vector>

#include "flowshift/v1/worker.grpc.pb.h"
#include "workers/agent/key_folder.h"
#include "workers/agent/server_options.h"

namespace flowshift {

// Where the API is served, and to whom. With TLS a caller's certificate decides, and without it
// the caller's user.
class Listener {
 public:
  // `keys` is null without TLS. Throws std::invalid_argument, or std::runtime_error if the address
  // is in use.
  Listener(const ServerOptions& options, std::shared_ptr<const KeyFolder> keys);
  ~Listener();

  // Callers then wait for serve(). Throws std::runtime_error.
  void listen();
  // Once, with health checks and reflection.
  void serve(v1::Worker::Service& api);
  // With the folder's latest keys. It ends every connection that was made with earlier ones.
  void serve_anew();
  // What the health checks say.
  void set_serving(bool is_serving);
  // No call reaches the API after this returns.
  void shut_down();

  // For an upgrade; see PortHandover.
  void offer(std::vector<NamedDescriptor>& offered) const;
  void let_go();

 private:
  class Endpoint;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;  // Only the first may have TLS.
};

}  // namespace flowshift
