#pragma once

#include <cstddef>

#include "workers/net/headers.h"

namespace flowshift {

// One of the kernel's network interfaces.
struct Interface {
  int index;
  std::size_t mtu;  // Its port's, which may be lower than its own.
  std::size_t device_mtu;
  MacAddress mac;
  std::size_t receive_queues;
  std::size_t transmit_queues;
  bool strips_vlan_tags;
  bool is_virtio;
  bool lacks_tso;
};

}  // namespace flowshift
