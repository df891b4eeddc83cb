#include "workers/agent/server.h"

#include <unistd.h>

#include "workers/agent/key_watcher.h"
#include "workers/agent/listener.h"
#include "workers/agent/replication/peer_link.h"
#include "workers/agent/service.h"
#include "workers/agent/upgrade/predecessor.h"

namespace flowshift {

namespace {

std::shared_ptr<KeyFolder> keys_in(const std::string& folder, Keys::Use use,
                                   const ServerOptions& options) {
  return folder.empty() ? nullptr : std::make_shared<KeyFolder>(folder, use, options.key_helper);
}

std::optional<PeerOptions> peer_at(const std::string& address,
                                   const std::shared_ptr<KeyFolder>& keys) {
  if (address.empty()) return std::nullopt;
  return PeerOptions{.address = address,
                     .follow = [=] { return std::make_unique<PeerLink>(address, keys); }};
}

ClusterOptions cluster_options(const std::shared_ptr<KeyFolder>& keys) {
  std::array<std::uint64_t, 5> secret{};
  ensure(getentropy(secret.data(), sizeof(secret)) == 0, "cannot generate a random key");
  return {.run = secret[0] | 1U,
          .key = {reinterpret_cast<const char*>(&secret[1]), sizeof(secret) - sizeof(secret[0])},
          .follow = [keys](const std::string& address, const v1::WatchFlowsRequest& request) {
            return std::make_unique<PeerLink>(address, keys, request);
          }};
}

}  // namespace

// The service comes last, since opening the ports ends a daemon's privileges.
struct Server::Parts {
  Parts(Host& host, const ServerOptions& options)
      : own_keys(keys_in(options.tls, Keys::Use::kServing, options)),
        peer_keys(keys_in(options.peer_tls, Keys::Use::kCalling, options)),
        listener(options, own_keys),
        predecessor(options.upgrade.listener < 0
                        ? nullptr
                        : std::make_unique<Predecessor>(options.upgrade, host)),
        service(host, options, peer_at(options.peer, peer_keys), cluster_options(peer_keys)) {}
  ~Parts() { close(); }

  void watch_keys() {
    std::vector<KeyWatcher::Watched> watched;
    if (own_keys)
      watched.push_back({.folder = own_keys, .on_change = [this] { listener.serve_anew(); }});
    if (peer_keys) watched.push_back({.folder = peer_keys, .on_change = [] {}});
    if (watched.empty()) return;
    key_watcher.emplace(std::move(watched), std::bind_front(&WorkerService::note, &service));
  }

  // An upgrade that is changing hands ends before the service does, and any other is broken off.
  void close() {
    service.close();
    predecessor.reset();
    key_watcher.reset();
    listener.shut_down();
  }

  std::shared_ptr<KeyFolder> own_keys;
  std::shared_ptr<KeyFolder> peer_keys;
  Listener listener;
  std::unique_ptr<Predecessor> predecessor;
  WorkerService service;
  std::optional<KeyWatcher> key_watcher;
};

// A successor must know that it can listen before it takes the ports, and answer only afterwards.
Server::Server(Host& host, const ServerOptions& options)
    : parts_(std::make_unique<Parts>(host, options)) {
  Listener& listener = parts_->listener;
  listener.listen();
  parts_->service.begin([&listener](bool is_well) { listener.set_serving(is_well); });
  listener.serve(parts_->service);
  parts_->watch_keys();
  if (parts_->predecessor) parts_->predecessor->start(parts_->service, listener);
}

Server::~Server() = default;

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

void Server::drain(const std::function<bool()>& is_hurried) { parts_->service.drain(is_hurried); }

void Server::close() { parts_->close(); }

}  // namespace flowshift
