#pragma once

#include <net/if.h>

#include <cstddef>
#include <string>

#include "workers/base/file_descriptor.h"
#include "workers/bpf/interface.h"
#include "workers/live/port.h"

namespace flowshift {

// The longest frame of an MTU. A packet socket may send beyond the MTU only by one 802.1Q tag.
constexpr std::size_t longest_frame(std::size_t mtu) {
  return sizeof(EthernetHeader) + kVlanTagBytes + mtu;
}
inline bool fits_mtu(std::size_t length, Be16 type, std::size_t mtu) {
  return length + (type == Be16{ether_type::kVlan} ? 0 : kVlanTagBytes) <= longest_frame(mtu);
}

// Throws PortError, with the remedy, unless the port's device is fit to forward on. Its MTU is the
// port's, where that is given.
Interface find_interface(const PortConfig& port);

// The ioctl() calls of netdevice(7). All but try_to() throw std::system_error.
class DeviceControl {
 public:
  explicit DeviceControl(std::string device);

  // False, with errno set, if the kernel refuses.
  bool try_to(unsigned long command, ifreq& request) const;
  ifreq ask(unsigned long question) const;
  bool is_up() const;
  std::size_t receive_queues() const;
  // Of the device with that index, whatever its name is now.
  LinkStatus link_of(int index) const;

 private:
  std::string device_;
  FileDescriptor socket_;
};

}  // namespace flowshift
