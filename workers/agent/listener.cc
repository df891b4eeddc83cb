#include "workers/agent/listener.h"

#include <fmt/core.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "workers/agent/acceptor.h"
#include "workers/agent/guarded_service.h"
#include "workers/agent/local_users.h"
#include "workers/agent/roles.h"
#include "workers/agent/user.h"
#include "workers/net/address.h"

namespace flowshift {
namespace {

constexpr int kLargestRequest = 16 << 20;
constexpr int kMostThreads = 192;
// A controller that is cut off loses its lease after two of these.
constexpr int kKeepAliveMs = 5000;
constexpr std::string_view kUnixScheme = "unix:";

// The limits on users who are refused. gRPC varies a connection's age by a tenth.
constexpr int kLargestRefusedRequest = 1 << 20;
constexpr int kRefusedAgeMs = 5000;
constexpr int kRefusedGraceMs = 1000;
constexpr std::chrono::milliseconds kRefusedLifetime{kRefusedAgeMs + 2 * kRefusedGraceMs};
constexpr std::size_t kMostRefused = 128;

// Listening replaces a Unix socket, without asking whether somebody listens on it.
bool is_taken(std::string_view address) {
  if (!address.starts_with(kUnixScheme)) return false;
  sockaddr_un peer{.sun_family = AF_UNIX};
  address.substr(kUnixScheme.size()).copy(peer.sun_path, sizeof(peer.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool answers = connect(probe, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0;
  close(probe);
  return answers;
}

bool is_local(const std::string& address) try {
  if (address.starts_with("unix-abstract:")) return true;
  if (address.starts_with(kUnixScheme) || address.starts_with("localhost:")) return true;
  PrefixSet loopback;
  loopback.add("127.0.0.0/8");
  loopback.add("::1");
  return std::visit([&](const auto& each) { return loopback.contains(each.address); },
                    parse_endpoint(address));
} catch (const std::invalid_argument&) {
  return false;
}

std::runtime_error cannot_listen(const std::string& address, const std::string& cause) {
  return std::runtime_error(
      fmt::format("cannot listen on {} as the user {}: {}", address, user_name(), cause));
}

// With health checks and reflection. `configure` adds what is special to this server.
std::unique_ptr<grpc::Server> start_server(
    grpc::Service& service, const std::function<void(grpc::ServerBuilder&)>& configure) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMostThreads);
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000)
      .SetMaxReceiveMessageSize(kLargestRequest)
      .SetResourceQuota(quota)
      .RegisterService(&service);
  configure(builder);
  return builder.BuildAndStart();
}

// Over a Unix socket the kernel says when a peer is gone, and a suspended one keeps its place.
void keep_alive(grpc::ServerBuilder& builder, const std::string& address) {
  if (address.starts_with(kUnixScheme)) return;
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMs)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMs);
}

std::chrono::system_clock::time_point end_of_grace() {
  return std::chrono::system_clock::now() + std::chrono::milliseconds(200);
}

}  // namespace

// One address, and the gRPC servers behind it.
class Listener::Endpoint {
 public:
  // Without `keys`, it admits callers by their user.
  Endpoint(std::string address, std::shared_ptr<const KeyFolder> keys,
           const UpgradeOptions& upgrade)
      : address_(std::move(address)), keys_(std::move(keys)) {
    const std::vector<int> inherited = numbers_of(upgrade.inherited, offered_name());
    if (inherited.empty() && is_taken(address_))
      throw std::runtime_error("cannot listen on " + address_ + ": it is in use");
    try {
      acceptor_ = std::make_unique<Acceptor>(address_, inherited);
    } catch (const std::runtime_error& error) {
      throw cannot_listen(address_, error.what());
    }
  }

  void listen() try { acceptor_->listen(); } catch (const std::system_error& error) {
    throw cannot_listen(address_, error.code().message());
  }

  void serve(GuardedService::Api& api) {
    api_ = &api;
    if (!keys_) {
      serve_by_user();
      return;
    }
    serve_by_role();
    acceptor_->start([this](int connection) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
      parameters.fd = connection;
      const std::scoped_lock lock(mutex_);
      tls_entrance_->HandleNewConnection(&parameters);
    });
  }

  // A gRPC server keeps its keys for life, so new keys get a new server.
  void serve_by_role() {
    const std::shared_ptr<const Keys> keys = keys_->keys();
    const auto check = [keys](const GuardedService::Call& call, Role needed) {
      return keys->revokes(*call.auth_context())
                 ? grpc::Status(grpc::StatusCode::PERMISSION_DENIED, "your certificate is revoked")
                 : check_role(call, needed);
    };
    std::unique_lock lock(mutex_);
    const std::vector<Served> former = std::exchange(servers_, {});
    add_server(check, [&](grpc::ServerBuilder& builder) {
      keep_alive(builder, address_);
      tls_entrance_ = builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          keys->for_server());
    });
    lock.unlock();
    for (const Served& each : former) each.server->Shutdown(end_of_grace());
  }

  void set_serving(bool is_serving) {
    const std::scoped_lock lock(mutex_);
    is_serving_ = is_serving;
    for (const Served& each : servers_) show_health(*each.server);
  }

  void shut_down(std::chrono::system_clock::time_point deadline) {
    acceptor_.reset();
    for (const Served& each : servers_) each.server->Shutdown(deadline);
  }

  void offer(std::vector<NamedDescriptor>& offered) const {
    for (const int each : acceptor_->descriptors())
      offered.push_back({.name = offered_name(), .number = each});
  }
  void let_go() { acceptor_->let_go(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Served {
    std::unique_ptr<GuardedService> service;
    std::unique_ptr<grpc::Server> server;
  };

  std::string offered_name() const { return "api/" + address_; }

  void show_health(grpc::Server& server) const {
    server.GetHealthCheckService()->SetServingStatus(v1::Worker::service_full_name(), is_serving_);
    server.GetHealthCheckService()->SetServingStatus(is_serving_);
  }

  // With the mutex held.
  grpc::Server& add_server(GuardedService::Check check,
                           const std::function<void(grpc::ServerBuilder&)>& configure) {
    Served added{.service = std::make_unique<GuardedService>(*api_, std::move(check))};
    added.server = start_server(*added.service, configure);
    if (!added.server)
      throw cannot_listen(address_,
                          "the gRPC server did not start; if it uses TLS, check the keys");
    show_health(*added.server);
    return *servers_.emplace_back(std::move(added)).server;
  }

  // Other users get a server of their own, which tells them why it refuses their calls. So they
  // take no thread from those who are admitted.
  void serve_by_user() {
    const std::scoped_lock lock(mutex_);
    grpc::Server& admitting =
        add_server([](const GuardedService::Call&, Role) { return grpc::Status::OK; },
                   [&](grpc::ServerBuilder& builder) { keep_alive(builder, address_); });
    grpc::Server& refusing = add_server(
        [](const GuardedService::Call&, Role) {
          return grpc::Status(grpc::StatusCode::PERMISSION_DENIED, refusal_of_other_users());
        },
        [](grpc::ServerBuilder& builder) {
          builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kRefusedAgeMs)
              .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kRefusedGraceMs)
              .SetMaxReceiveMessageSize(kLargestRefusedRequest);
        });
    acceptor_->start([this, &admitting, &refusing, is_open = !is_local(address_)](int connection) {
      if (is_from_admitted_user(connection) || (is_open && is_from_another_machine(connection))) {
        grpc::AddInsecureChannelFromFd(&admitting, connection);
      } else if (may_keep_refused_connection()) {
        grpc::AddInsecureChannelFromFd(&refusing, connection);
      } else {
        close(connection);
      }
    });
  }

  // Other users must not use up the worker's descriptors.
  bool may_keep_refused_connection() {
    const Clock::time_point now = Clock::now();
    while (!refused_.empty() && now - refused_.front() > kRefusedLifetime) refused_.pop_front();
    if (refused_.size() == kMostRefused) return false;
    refused_.push_back(now);
    return true;
  }

  std::string address_;
  std::shared_ptr<const KeyFolder> keys_;
  GuardedService::Api* api_ = nullptr;
  std::mutex mutex_;  // Guards the next three.
  bool is_serving_ = false;
  std::vector<Served> servers_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> tls_entrance_;
  std::deque<Clock::time_point> refused_;  // When each came. Only the acceptor's thread uses it.
  std::unique_ptr<Acceptor> acceptor_;
};

Listener::Listener(const ServerOptions& options, std::shared_ptr<const KeyFolder> keys) {
  if (!keys && !options.insecure && !is_local(options.address)) {
    throw std::invalid_argument(options.address +
                                " is open to other machines, so it needs `tls` or `insecure`");
  }
  endpoints_.push_back(
      std::make_unique<Endpoint>(options.address, std::move(keys), options.upgrade));
  if (!options.local_socket.empty()) {
    endpoints_.push_back(
        std::make_unique<Endpoint>("unix:" + options.local_socket, nullptr, options.upgrade));
  }
}

Listener::~Listener() = default;

void Listener::listen() {
  for (const auto& endpoint : endpoints_) endpoint->listen();
}

void Listener::serve_anew() { endpoints_.front()->serve_by_role(); }

void Listener::offer(std::vector<NamedDescriptor>& offered) const {
  for (const auto& endpoint : endpoints_) endpoint->offer(offered);
}

void Listener::let_go() {
  for (const auto& endpoint : endpoints_) endpoint->let_go();
}

void Listener::serve(v1::Worker::Service& api) {
  for (const auto& endpoint : endpoints_) endpoint->serve(api);
}

void Listener::set_serving(bool is_serving) {
  for (const auto& endpoint : endpoints_) endpoint->set_serving(is_serving);
}

void Listener::shut_down() {
  const auto deadline = end_of_grace();
  for (const auto& endpoint : endpoints_) endpoint->shut_down(deadline);
}

}  // namespace flowshift
