#include "workers/agent/server.h"

#include "workers/agent/listener.h"
#include "workers/agent/service.h"

namespace flowshift {

namespace {

std::optional<PeerOptions> peer_in(const ServerOptions& options) {
  if (options.peer.empty()) return std::nullopt;
  return PeerOptions{.address = options.peer,
                     .credentials = callers_credentials_in(options.peer_tls)};
}

}  // namespace

// The keys are read first, since opening the ports ends a daemon's privileges.
struct Server::Parts {
  Parts(Host& host, const ServerOptions& options)
      : listener(options), service(host, options, peer_in(options)) {}
  ~Parts() { listener.shut_down(); }

  Listener listener;
  WorkerService service;
};

Server::Server(Host& host, const ServerOptions& options)
    : parts_(std::make_unique<Parts>(host, options)) {
  Listener& listener = parts_->listener;
  listener.serve(parts_->service);
  parts_->service.begin([&listener](bool is_well) { listener.set_serving(is_well); });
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
  parts_->listener.shut_down();
}

}  // namespace flowshift
