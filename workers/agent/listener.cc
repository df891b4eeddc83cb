#include "workers/agent/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "workers/agent/user.h"
#include "workers/packet/address.h"

namespace flowshift {
namespace {

constexpr int kLargestRequest = 16 << 20;
constexpr int kMostThreads = 128;
// A controller that is cut off loses its lease after two of these.
constexpr int kKeepAliveMs = 5000;
constexpr std::string_view kUnixScheme = "unix:";

// gRPC replaces a Unix socket without asking whether somebody listens on it.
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

std::shared_ptr<grpc::ServerCredentials> credentials_for(const ServerOptions& options) {
  if (options.tls.empty()) {
    if (options.insecure || is_local(options.address)) return grpc::InsecureServerCredentials();
    throw std::invalid_argument(options.address +
                                " is open to other machines, so it needs `tls` or `insecure`");
  }
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = read_pem(options.tls + "/ca.pem");
  tls.pem_key_cert_pairs.push_back({.private_key = read_pem(options.tls + "/key.pem"),
                                    .cert_chain = read_pem(options.tls + "/certificate.pem")});
  return grpc::SslServerCredentials(tls);
}

}  // namespace

Listener::Listener(const ServerOptions& options)
    : address_(options.address), credentials_(credentials_for(options)) {
  if (is_taken(address_))
    throw std::runtime_error("cannot listen on " + address_ + ": it is in use");
}

std::unique_ptr<grpc::Server> Listener::serve(grpc::Service& service) const {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMostThreads);
  grpc::ServerBuilder builder;
  // Over a Unix socket the kernel says when a peer is gone, and a suspended one keeps its place.
  if (!address_.starts_with(kUnixScheme)) {
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMs)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMs);
  }
  std::unique_ptr<grpc::Server> server =
      builder.AddListeningPort(address_, credentials_)
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
          .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
          .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000)
          .SetMaxReceiveMessageSize(kLargestRequest)
          .SetResourceQuota(quota)
          .RegisterService(&service)
          .BuildAndStart();
  if (server) return server;
  throw std::runtime_error(fmt::format("cannot listen on {} as the user {}: {}", address_,
                                       user_name(), obstacle_at(address_)));
}

}  // namespace flowshift
