#include "workers/live/kernel/port_helper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <string>

namespace flowshift {
namespace {

// The request and the answer may each have a descriptor. The answer is an errno or 0.
FileDescriptor ask_helper(const PortConfig& port, std::string_view verb, unsigned argument,
                          int attached = -1) {
  constexpr const char* kGone = "the port helper has ended";
  std::string request = fmt::format("{} {} {}", verb, argument, port.name);
  iovec bytes{.iov_base = request.data(), .iov_len = request.size()};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control.data()};
  if (attached >= 0) {
    const cmsghdr rights{
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(control.data(), &rights, sizeof(rights));
    std::memcpy(&control[CMSG_LEN(0)], &attached, sizeof(attached));
    message.msg_controllen = control.size();
  }
  checked(sendmsg(port.helper, &message, MSG_NOSIGNAL), kGone);

  int error = EPIPE;
  bytes = {.iov_base = &error, .iov_len = sizeof(error)};
  message.msg_controllen = control.size();
  checked(recvmsg(port.helper, &message, MSG_CMSG_CLOEXEC), kGone);
  int descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(descriptor));
  }
  if (error != 0) throw std::system_error(error, std::generic_category(), "the port helper failed");
  return FileDescriptor(descriptor);
}

bool needs_helper(const PortConfig& port) {
  return port.helper >= 0 && (errno == EPERM || errno == EACCES);
}

}  // namespace

FileDescriptor open_raw_socket(const PortConfig& port, int family) {
  const int descriptor = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0 && needs_helper(port)) return ask_helper(port, "socket", family);
  return FileDescriptor(checked(descriptor, "cannot open a raw socket"));
}

FileDescriptor open_umem_socket(const PortConfig& port, int memory, unsigned buffer_bytes) {
  return ask_helper(port, "umem", buffer_bytes, memory);
}

FileDescriptor open_tap_queue(const PortConfig& port, unsigned flags) {
  // NOLINTNEXTLINE(bugprone-signed-bitwise): the flags are the kernel's.
  FileDescriptor queue(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  ifreq request{};
  port.device.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = static_cast<short>(flags);
  const bool is_open = queue.get() >= 0 && ioctl(queue.get(), TUNSETIFF, &request) == 0;
  if (!is_open && needs_helper(port)) return ask_helper(port, "tap", flags);
  ensure(is_open, queue.get() < 0 ? "cannot open /dev/net/tun" : "cannot open the tap");
  return queue;
}

void set_tap_mtu(const PortConfig& port, std::size_t mtu) {
  if (port.helper >= 0) ask_helper(port, "mtu", mtu);
}

FileDescriptor prepare_device(const PortConfig& port) {
  return port.helper >= 0 ? ask_helper(port, "prepare", 0) : FileDescriptor(-1);
}

}  // namespace flowshift
