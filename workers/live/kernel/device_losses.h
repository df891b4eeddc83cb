#pragma once

#include <cstdint>
#include <optional>

#include "workers/base/file_descriptor.h"
#include "workers/base/time.h"

namespace flowshift {

// Frames that a device lost before any socket saw them, by its own statistics, since construction.
class DeviceLosses {
 public:
  // What the kernel transmits on a tap is what the worker receives.
  enum class Side : std::uint8_t { kReceive, kTransmit };

  // Throws std::system_error.
  DeviceLosses(int interface, Side side);

  // It may be a second old, because asking takes the kernel's lock on all devices.
  std::uint64_t count();
  void refresh();

 private:
  // Nothing once the device has left this network namespace.
  std::optional<std::uint64_t> ask() const;

  FileDescriptor netlink_;
  int interface_;
  Side side_;
  std::uint64_t last_answer_;
  std::uint64_t count_ = 0;
  Nanos last_asked_ = 0;
};

}  // namespace flowshift
