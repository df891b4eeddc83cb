#include "workers/agent/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <fstream>
#include <optional>
#include <sstream>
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
constexpr int kMostThreads = 128;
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

std::string obstacle_at_path(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    return std::generic_category().message(errno);
  }
  return access(path.c_str(), F_OK) == 0 ? "a file is in the way" : "no socket can have that name";
}

std::string obstacle_at_port(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int unknown = getaddrinfo(host.c_str(), address.substr(colon + 1).c_str(), &hints, &found);
  if (unknown != 0) return gai_strerror(unknown);
  const int probe = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int error = probe < 0 || bind(probe, found->ai_addr, found->ai_addrlen) != 0 ? errno : 0;
  close(probe);
  freeaddrinfo(found);
  // Then gRPC had something else to object to.
  return error == 0 ? "its keys may be unfit" : std::generic_category().message(error);
}

// gRPC does not say why it failed, so we try for ourselves.
std::string obstacle_at(const std::string& address) {
  return address.starts_with(kUnixScheme) ? obstacle_at_path(address.substr(kUnixScheme.size()))
                                          : obstacle_at_port(address);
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

std::string read_pem(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  if (text.view().find("-----BEGIN ") == std::string_view::npos) {
    throw std::invalid_argument(path + ": cannot read a certificate or key from it");
  }
  return text.str();
}

std::shared_ptr<grpc::ServerCredentials> credentials_in(const std::string& folder) {
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = read_pem(folder + "/ca.pem");
  tls.pem_key_cert_pairs.push_back({.private_key = read_pem(folder + "/key.pem"),
                                    .cert_chain = read_pem(folder + "/certificate.pem")});
  // Whoever took over this worker's host could use it against the other workers.
  if (has_callers_role(tls.pem_key_cert_pairs.front().cert_chain)) {
    throw std::invalid_argument(folder +
                                "/certificate.pem is a caller's certificate; make the worker's "
                                "with `flowshift certificates FOLDER HOST --role serve`");
  }
  return grpc::SslServerCredentials(tls);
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

}  // namespace

// One address, and the gRPC servers behind it.
class Listener::Endpoint {
 public:
  // Without `credentials`, it admits callers by their user.
  Endpoint(std::string address, std::shared_ptr<grpc::ServerCredentials> credentials)
      : address_(std::move(address)), credentials_(std::move(credentials)) {
    if (is_taken(address_))
      throw std::runtime_error("cannot listen on " + address_ + ": it is in use");
    try {
      if (!credentials_) acceptor_.emplace(address_);
    } catch (const std::runtime_error& error) {
      throw cannot_listen(address_, error.what());
    }
  }

  void serve(GuardedService::Api& api) {
    acceptor_ ? serve_by_user(api, *acceptor_) : serve_by_role(api);
  }

  void set_serving(bool is_serving) {
    for (const auto& server : servers_) {
      server->GetHealthCheckService()->SetServingStatus(v1::Worker::service_full_name(),
                                                        is_serving);
      server->GetHealthCheckService()->SetServingStatus(is_serving);
    }
  }

  void shut_down(std::chrono::system_clock::time_point deadline) {
    acceptor_.reset();
    for (const auto& server : servers_) server->Shutdown(deadline);
  }

 private:
  using Clock = std::chrono::steady_clock;

  grpc::Server& add_server(GuardedService::Api& api, GuardedService::Check check,
                           const std::function<void(grpc::ServerBuilder&)>& configure) {
    auto server = start_server(services_.emplace_back(api, std::move(check)), configure);
    if (!server) throw cannot_listen(address_, obstacle_at(address_));
    return *servers_.emplace_back(std::move(server));
  }

  void serve_by_role(GuardedService::Api& api) {
    add_server(api, check_role, [&](grpc::ServerBuilder& builder) {
      keep_alive(builder, address_);
      builder.AddListeningPort(address_, credentials_)
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    });
  }

  // Other users get a server of their own, which tells them why it refuses their calls. So they
  // take no thread from those who are admitted.
  void serve_by_user(GuardedService::Api& api, Acceptor& acceptor) {
    grpc::Server& admitting = add_server(
        api, [](const GuardedService::Call&, Role) { return grpc::Status::OK; },
        [&](grpc::ServerBuilder& builder) { keep_alive(builder, address_); });
    grpc::Server& refusing = add_server(
        api,
        [](const GuardedService::Call&, Role) {
          return grpc::Status(grpc::StatusCode::PERMISSION_DENIED, refusal_of_other_users());
        },
        [](grpc::ServerBuilder& builder) {
          builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kRefusedAgeMs)
              .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kRefusedGraceMs)
              .SetMaxReceiveMessageSize(kLargestRefusedRequest);
        });
    try {
      acceptor.start([this, &admitting, &refusing, is_open = !is_local(address_)](int connection) {
        if (is_from_admitted_user(connection) || (is_open && is_from_another_machine(connection))) {
          grpc::AddInsecureChannelFromFd(&admitting, connection);
        } else if (may_keep_refused_connection()) {
          grpc::AddInsecureChannelFromFd(&refusing, connection);
        } else {
          close(connection);
        }
      });
    } catch (const std::system_error& error) {
      throw cannot_listen(address_, error.code().message());
    }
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
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::deque<GuardedService> services_;
  std::vector<std::unique_ptr<grpc::Server>> servers_;
  std::deque<Clock::time_point> refused_;  // When each came. Only the acceptor's thread uses it.
  std::optional<Acceptor> acceptor_;
};

std::shared_ptr<grpc::ChannelCredentials> callers_credentials_in(const std::string& folder) {
  if (folder.empty()) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({.pem_root_certs = read_pem(folder + "/ca.pem"),
                               .pem_private_key = read_pem(folder + "/key.pem"),
                               .pem_cert_chain = read_pem(folder + "/certificate.pem")});
}

Listener::Listener(const ServerOptions& options) {
  if (options.tls.empty() && !options.insecure && !is_local(options.address)) {
    throw std::invalid_argument(options.address +
                                " is open to other machines, so it needs `tls` or `insecure`");
  }
  endpoints_.push_back(std::make_unique<Endpoint>(
      options.address, options.tls.empty() ? nullptr : credentials_in(options.tls)));
  if (!options.local_socket.empty()) {
    endpoints_.push_back(std::make_unique<Endpoint>("unix:" + options.local_socket, nullptr));
  }
}

Listener::~Listener() = default;

void Listener::serve(v1::Worker::Service& api) {
  for (const auto& endpoint : endpoints_) endpoint->serve(api);
}

void Listener::set_serving(bool is_serving) {
  for (const auto& endpoint : endpoints_) endpoint->set_serving(is_serving);
}

void Listener::shut_down() {
  const auto deadline = std::chrono::system_clock::now() + std::chrono::milliseconds(200);
  for (const auto& endpoint : endpoints_) endpoint->shut_down(deadline);
}

}  // namespace flowshift
