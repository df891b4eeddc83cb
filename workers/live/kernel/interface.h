#pragma once

#include <net/if.h>

#include <cstddef>
#include <string>

#include "workers/base/file_descriptor.h"
#include "workers/bpf/interface.h"
#include "workers/live/port.h"

namespace flowshift {

// Throws PortError, with the remedy, unless the port's device is fit to forward on.
Interface find_interface(const PortConfig& port);

// The ioctl() calls of netdevice(7). All but try_to() throw std::system_error.
class DeviceControl {
 public:
  explicit DeviceControl(std::string device);

  // False, with errno set, if the kernel refuses.
  bool try_to(unsigned long command, ifreq& request) const;
  ifreq ask(unsigned long question) const;
  bool is_up() const;

 private:
  std::string device_;
  FileDescriptor socket_;
};

}  // namespace flowshift
