#include "workers/agent/acceptor.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace flowshift {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kStream = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
// Data that a caller leaves unacknowledged for this long ends its connection.
constexpr int kUserTimeoutMs = 5000;

void set_option(const FileDescriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

// A worker that was killed leaves its socket behind.
void remove_socket_file(const std::string& path) {
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) {
    unlink(path.c_str());
  }
}

}  // namespace

Acceptor::Acceptor(const std::string& address, const std::vector<int>& inherited)
    : is_inherited_(!inherited.empty()), stop_(checked(eventfd(0, EFD_CLOEXEC), "eventfd")) {
  const std::string after_scheme = address.substr(address.find(':') + 1);
  if (address.starts_with("unix:")) path_ = after_scheme;
  if (is_inherited_) {
    for (const int each : inherited)
      sockets_.push_back({.descriptor = FileDescriptor::copy_of(each)});
  } else if (address.starts_with("unix:")) {
    add_unix(path_);
  } else if (address.starts_with("unix-abstract:")) {
    add_unix('\0' + after_scheme);
  } else {
    add_tcp(address);
  }
}

Acceptor::~Acceptor() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
  if (owns_file_) remove_socket_file(path_);
}

std::vector<int> Acceptor::descriptors() const {
  std::vector<int> numbers;
  numbers.reserve(sockets_.size());
  for (const Socket& each : sockets_) numbers.push_back(each.descriptor.get());
  return numbers;
}

void Acceptor::let_go() {
  owns_file_ = false;
  eventfd_write(stop_.get(), 1);
}

void Acceptor::add_unix(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.empty() || name.size() >= sizeof(address.sun_path)) {
    throw std::runtime_error("a Unix socket's name must be 1 to 107 bytes long");
  }
  name.copy(address.sun_path, name.size());
  Socket added{
      .descriptor = FileDescriptor(checked(socket(AF_UNIX, kStream, 0), "socket")),
      .address_size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size())};
  std::memcpy(&added.address, &address, sizeof(address));
  sockets_.push_back(std::move(added));
}

void Acceptor::add_tcp(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int unknown = getaddrinfo(host.c_str(), address.substr(colon + 1).c_str(), &hints, &found);
  if (unknown != 0) throw std::runtime_error(gai_strerror(unknown));
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Socket added{.descriptor = FileDescriptor(socket(each->ai_family, kStream, 0)),
                 .address_size = each->ai_addrlen};
    std::memcpy(&added.address, each->ai_addr, each->ai_addrlen);
    const bool is_repeated = std::ranges::any_of(sockets_, [&](const Socket& earlier) {
      return std::memcmp(&earlier.address, each->ai_addr, each->ai_addrlen) == 0;
    });
    if (added.descriptor.get() < 0 || is_repeated) continue;
    // Connections inherit these.
    set_option(added.descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(added.descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(added.descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, kUserTimeoutMs);
    if (each->ai_family == AF_INET6) set_option(added.descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    sockets_.push_back(std::move(added));
  }
  freeaddrinfo(found);
  if (sockets_.empty())
    throw std::runtime_error(
        "cannot make a socket for this kind of address; check that IPv6 is on if it needs that");
}

void Acceptor::listen() {
  if (is_inherited_) return;
  remove_socket_file(path_);
  std::vector<Socket> listening;
  for (Socket& each : sockets_) {
    const auto* address = reinterpret_cast<const sockaddr*>(&each.address);
    if (bind(each.descriptor.get(), address, each.address_size) == 0 &&
        ::listen(each.descriptor.get(), SOMAXCONN) == 0) {
      listening.push_back(std::move(each));
    } else if (errno != EADDRNOTAVAIL) {  // `localhost` may name ::1 where IPv6 is off.
      throw std::system_error(errno, std::generic_category());
    }
  }
  if (listening.empty()) throw std::system_error(EADDRNOTAVAIL, std::generic_category());
  sockets_.swap(listening);
  // The umask may have shut the group out.
  if (!path_.empty()) fchmodat(AT_FDCWD, path_.c_str(), 0660, AT_SYMLINK_NOFOLLOW);
  owns_file_ = true;
}

void Acceptor::start(std::function<void(int)> take) {
  owns_file_ = true;
  thread_ = std::thread([this, take = std::move(take)] { accept_until_stopped(take); });
}

void Acceptor::accept_until_stopped(const std::function<void(int)>& take) const {
  pthread_setname_np(pthread_self(), "acceptor");
  std::vector<pollfd> watched{{.fd = stop_.get(), .events = POLLIN}};
  for (const Socket& each : sockets_)
    watched.push_back({.fd = each.descriptor.get(), .events = POLLIN});
  while (poll(watched.data(), watched.size(), -1) < 0 || watched.front().revents == 0) {
    for (const Socket& each : sockets_) {
      const int connection = accept4(each.descriptor.get(), nullptr, nullptr, kSocketFlags);
      if (connection >= 0) {
        take(connection);
      } else if (errno != EAGAIN) {
        // Without a free descriptor, the connection stays in the queue and poll returns at once.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }
}

}  // namespace flowshift
