#include "workers/live/kernel/port_helper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "workers/base/helper_call.h"

namespace flowshift {
namespace {

FileDescriptor ask_helper(const PortConfig& port, std::string_view verb, unsigned argument,
                          int attached = -1) {
  HelperAnswer answer =
      call_helper(port.helper, fmt::format("{} {} {}", verb, argument, port.name), attached);
  if (answer.error != 0)
    throw std::system_error(answer.error, std::generic_category(), "the port helper failed");
  return std::move(answer.descriptor);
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
