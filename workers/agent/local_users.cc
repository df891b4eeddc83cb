#include "workers/agent/local_users.h"

#include <fmt/core.h>
#include <grp.h>
#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <limits>
#include <optional>
#include <vector>

#include "workers/agent/user.h"
#include "workers/base/file_descriptor.h"

namespace flowshift {
namespace {

// `nobody` and `nogroup`.
constexpr id_t kOverflowId = 65'534;
constexpr int kMostGroups = 65'536;

struct TcpEnd {
  int family = AF_UNSPEC;
  std::array<std::uint8_t, 16> address{};
  std::uint16_t port = 0;  // In network byte order.
  std::uint32_t scope = 0;
};

// An IPv4-mapped address comes out as IPv4.
TcpEnd tcp_end_of(const sockaddr* address) {
  TcpEnd end;
  if (address != nullptr && address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    end = {.family = AF_INET, .port = v4->sin_port};
    std::memcpy(end.address.data(), &v4->sin_addr, 4);
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    const bool is_mapped = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr);
    const std::size_t skipped = is_mapped ? 12 : 0;
    end = {.family = is_mapped ? AF_INET : AF_INET6,
           .port = v6->sin6_port,
           .scope = v6->sin6_scope_id};
    std::memcpy(end.address.data(), v6->sin6_addr.s6_addr + skipped, 16 - skipped);
  }
  return end;
}

// `get_name` is getsockname or getpeername.
TcpEnd tcp_end_of(int connection, int (*get_name)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return tcp_end_of(get_name(connection, address, &size) == 0 ? address : nullptr);
}

template <typename Value>
std::optional<Value> socket_option(int connection, int level, int name) {
  Value value{};
  socklen_t size = sizeof(value);
  if (getsockopt(connection, level, name, &value, &size) != 0) return std::nullopt;
  return value;
}

// The socket at the other end, by sock_diag(7). Nothing if this machine has none.
std::optional<inet_diag_msg> tcp_peer_socket(int connection) {
  const TcpEnd own = tcp_end_of(connection, getsockname);
  const TcpEnd peer = tcp_end_of(connection, getpeername);
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {.nlmsg_len = sizeof(request),
                    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                    .nlmsg_flags = NLM_F_REQUEST};
  request.body.sdiag_family = peer.family;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.id = {.idiag_sport = peer.port,
                     .idiag_dport = own.port,
                     .idiag_if = peer.scope,
                     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  std::memcpy(request.body.id.idiag_src, peer.address.data(), peer.address.size());
  std::memcpy(request.body.id.idiag_dst, own.address.data(), own.address.size());

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.get(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.get(), &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // The lookup falls back to a listener.
  return answer.body.idiag_state != TCP_LISTEN ? std::optional(answer.body) : std::nullopt;
}

// If it has been reset meanwhile, what was found of its other end may be of a later connection.
bool is_established(int connection) {
  const auto ours = socket_option<tcp_info>(connection, IPPROTO_TCP, TCP_INFO);
  return ours && ours->tcpi_state == TCP_ESTABLISHED;
}

std::optional<uid_t> tcp_peer_user(int connection) {
  const std::optional<inet_diag_msg> peer = tcp_peer_socket(connection);
  // A socket that has been closed shows as root's.
  if (!peer || peer->idiag_state != TCP_ESTABLISHED || peer->idiag_inode == 0 ||
      !is_established(connection)) {
    return std::nullopt;
  }
  return peer->idiag_uid;
}

// A TCP socket does not record its process's groups, so they come from the user database.
std::vector<gid_t> groups_of_user(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16'384> text{};
  getpwuid_r(user, &entry, text.data(), text.size(), &found);
  int count = kMostGroups;
  std::vector<gid_t> groups(count);
  if (found == nullptr || getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0)
    return {};
  groups.resize(count);
  return groups;
}

std::vector<gid_t> groups_of_unix_peer(int connection, gid_t primary) {
  std::vector<gid_t> groups(kMostGroups);
  socklen_t size = groups.size() * sizeof(gid_t);
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) size = 0;
  groups.resize(size / sizeof(gid_t));
  groups.push_back(primary);
  return groups;
}

// In a user namespace, every user from outside it shows as `nobody`.
bool may_be_unmapped(uid_t user) {
  if (user != kOverflowId) return false;
  uid_t inside = 0;
  uid_t outside = 0;
  uid_t count = 0;
  std::ifstream map("/proc/self/uid_map");
  return map >> inside >> outside >> count && count != std::numeric_limits<uid_t>::max();
}

bool is_root_or_own_user(uid_t user) { return user == 0 || user == geteuid(); }

// Unrelated system accounts share `nogroup`, so it admits nobody.
bool has_own_group() { return getegid() != kOverflowId; }

bool includes_own_group(const std::vector<gid_t>& groups) {
  return has_own_group() && std::ranges::count(groups, getegid()) != 0;
}

std::string group_name() {
  group entry{};
  group* found = nullptr;
  std::array<char, 16'384> text{};
  getgrgid_r(getegid(), &entry, text.data(), text.size(), &found);
  return found == nullptr ? std::to_string(getegid()) : entry.gr_name;
}

}  // namespace

bool is_from_admitted_user(int connection) {
  if (socket_option<int>(connection, SOL_SOCKET, SO_DOMAIN) == AF_UNIX) {
    const auto peer = socket_option<ucred>(connection, SOL_SOCKET, SO_PEERCRED);
    return peer && !may_be_unmapped(peer->uid) &&
           (is_root_or_own_user(peer->uid) ||
            includes_own_group(groups_of_unix_peer(connection, peer->gid)));
  }
  const std::optional<uid_t> user = tcp_peer_user(connection);
  return user && !may_be_unmapped(*user) &&
         (is_root_or_own_user(*user) || includes_own_group(groups_of_user(*user)));
}

bool is_from_root_or(uid_t user, int connection) {
  const auto peer = socket_option<ucred>(connection, SOL_SOCKET, SO_PEERCRED);
  return peer && !may_be_unmapped(peer->uid) && (peer->uid == 0 || peer->uid == user);
}

bool is_from_another_machine(int connection) {
  const TcpEnd peer = tcp_end_of(connection, getpeername);
  if (peer.family == AF_UNSPEC || (peer.family == AF_INET && peer.address[0] == IN_LOOPBACKNET))
    return false;
  ifaddrs* own = nullptr;
  if (getifaddrs(&own) != 0) return false;
  bool is_ours = false;
  for (const ifaddrs* each = own; each != nullptr; each = each->ifa_next) {
    const TcpEnd end = tcp_end_of(each->ifa_addr);
    is_ours |= end.family == peer.family && end.address == peer.address;
  }
  freeifaddrs(own);
  // A local route, or a prefix on `lo`, lets any user call from addresses that no interface lists.
  return !is_ours && !tcp_peer_socket(connection) && is_established(connection);
}

std::string refusal_of_other_users() {
  if (!has_own_group()) {
    return fmt::format(
        "it admits only root and the user {}; use sudo, or set worker.user to a user whose group "
        "you are in",
        user_name());
  }
  return fmt::format(
      "it admits only root, the user {} and the group {}; use sudo, or join that group",
      user_name(), group_name());
}

}  // namespace flowshift
