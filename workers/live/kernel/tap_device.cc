#include "workers/live/kernel/tap_device.h"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "workers/live/kernel/interface.h"
#include "workers/live/kernel/port_helper.h"
#include "workers/live/offload/virtio_header.h"

namespace flowshift {

TapDevice::TapDevice(PortConfig port) : port_(std::move(port)) {
  // The kernel would cut a long name short, and put a number in place of "%d".
  if (port_.device.size() >= IFNAMSIZ || port_.device.find_first_of("%/: ") != std::string::npos) {
    throw PortError(port_, "a tap's name must have at most 15 characters, and no space, %, / or :");
  }
  if (!port_.inherited.empty()) {
    inherit_queues();
    return;
  }
  for (const bool has_many_queues : {true, false}) {
    has_many_queues_ = has_many_queues;
    try {
      add_queue();
      break;
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::invalid_argument) throw;
    }
  }
  if (queues_.empty()) throw PortError(port_, "a device of that name exists, and is not a tap");
  set_up();
}

// A tap that was made beforehand stays, and its next user may not expect large frames.
TapDevice::~TapDevice() {
  if (queues_.empty() || !is_ours_) return;
  int none = -1;
  ioctl(descriptor(0), TUNSETSTEERINGEBPF, &none);
  ioctl(descriptor(0), TUNSETOFFLOAD, 0);
}

void TapDevice::inherit_queues() {
  is_ours_ = false;
  for (const int queue : port_.inherited) queues_.push_back(FileDescriptor::copy_of(queue));
  ifreq request{};
  checked(ioctl(descriptor(0), TUNGETIFF, &request), "cannot query the tap");
  has_many_queues_ = (static_cast<unsigned>(request.ifr_flags) & unsigned{IFF_MULTI_QUEUE}) != 0;
  set_up();
}

bool TapDevice::is_gone() const {
  ifreq request{};
  return ioctl(descriptor(0), TUNGETIFF, &request) != 0;
}

void TapDevice::open_again(std::size_t mtu) {
  if (queues_.empty() || is_gone()) {
    queues_.clear();
    add_queue();
  }
  set_tap_mtu(port_, mtu);
  set_up();
}

void TapDevice::add_queue() {
  constexpr unsigned kFlags = unsigned{IFF_TAP} | IFF_NO_PI | IFF_VNET_HDR;
  queues_.push_back(open_tap_queue(port_, kFlags | (has_many_queues_ ? IFF_MULTI_QUEUE : 0U)));
}

void TapDevice::set_up() {
  const DeviceControl control(port_.device);
  constexpr unsigned kFeatures = unsigned{TUN_F_CSUM} | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN;
  // An earlier user of the tap may have left another size.
  int header_bytes = sizeof(VirtioHeader);
  checked(ioctl(descriptor(0), TUNSETVNETHDRSZ, &header_bytes), "cannot size the virtio header");
  checked(ioctl(descriptor(0), TUNSETOFFLOAD, kFeatures),
          "cannot turn on TSO and partial checksums for the tap");
  ifreq mtu{};
  mtu.ifr_mtu = static_cast<int>(port_.mtu);
  if (port_.mtu != 0) control.try_to(SIOCSIFMTU, mtu);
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
  program_ = program;
  if (!is_ours_) {
    if (count == queues_.size()) return;
    throw PortError(
        port_, "an upgrade cannot change the number of a tap's queues; keep worker.cores as it is");
  }
  while (queues_.size() > count) queues_.pop_back();
  ensure(steer() || program < 0, "cannot attach the eBPF program");
  while (queues_.size() < count) add_queue();
}

// It fails only for a tap that is gone, which the port then makes again.
void TapDevice::take_over() {
  steer();
  is_ours_ = true;
}

bool TapDevice::steer() { return ioctl(descriptor(0), TUNSETSTEERINGEBPF, &program_) == 0; }

}  // namespace flowshift
