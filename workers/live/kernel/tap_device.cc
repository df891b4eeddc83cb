#include "workers/live/kernel/tap_device.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "workers/live/kernel/interface.h"

namespace flowshift {

TapDevice::TapDevice(PortConfig port) : port_(std::move(port)) {
  // The kernel would cut a long name short, and put a number in place of "%d".
  if (port_.device.size() >= IFNAMSIZ || port_.device.find_first_of("%/: ") != std::string::npos) {
    throw PortError(port_, "a device's name has at most 15 characters, and no space, %, / or :");
  }
  try {
    if (!add_queue() && errno == EINVAL) has_many_queues_ = false;
    if (!has_many_queues_ && !add_queue() && errno == EINVAL) {
      throw PortError(port_, "a device of that name exists, and is not a tap");
    }
    ensure(!queues_.empty(), "cannot open the tap");
    bring_up();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::operation_not_permitted) throw PortError(port_, error.what());
    throw PortError(port_, "no permission to set up the tap; run as root, or with CAP_NET_ADMIN");
  }
}

bool TapDevice::add_queue() {
  // NOLINTNEXTLINE(bugprone-signed-bitwise): the flags are the kernel's.
  FileDescriptor queue(
      checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "cannot open /dev/net/tun"));
  ifreq request{};
  port_.device.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags =
      has_many_queues_ ? IFF_TAP | IFF_NO_PI | IFF_MULTI_QUEUE : IFF_TAP | IFF_NO_PI;
  if (ioctl(queue.get(), TUNSETIFF, &request) != 0) return false;
  queues_.push_back(std::move(queue));
  return true;
}

void TapDevice::bring_up() {
  const DeviceControl control(port_.device);
  // Without offloads, the kernel finishes checksums and cuts segments itself.
  checked(ioctl(descriptor(0), TUNSETOFFLOAD, 0), "cannot turn off the tap's offloads");
  // The unprivileged owner of a tap has to take its queues as they are.
  ifreq length{};
  length.ifr_qlen = static_cast<int>(port_.queue_size);
  control.try_to(SIOCSIFTXQLEN, length);
  depth_ = control.ask(SIOCGIFTXQLEN).ifr_qlen;
  if (control.is_up()) return;
  ifreq flags = control.ask(SIOCGIFFLAGS);
  flags.ifr_flags =
      static_cast<short>(static_cast<std::uint16_t>(flags.ifr_flags) | unsigned{IFF_UP});
  ensure(control.try_to(SIOCSIFFLAGS, flags), "cannot bring the tap up");
}

void TapDevice::use_queues(std::size_t count, int program) {
  checked(ioctl(descriptor(0), TUNSETSTEERINGEBPF, &program), "cannot attach the eBPF program");
  while (queues_.size() < count) ensure(add_queue(), "cannot add a queue to the tap");
}

void TapDevice::use_one_queue() {
  while (queues_.size() > 1) queues_.pop_back();
  int none = -1;
  ioctl(descriptor(0), TUNSETSTEERINGEBPF, &none);
}

}  // namespace flowshift
