// What a worker that has given up its privileges needs to open a port again. It asks a small
// process that has kept them, and that never sees a packet: controller/port_helper.py. Each call
// throws std::system_error, and one thread at a time may make them.
#pragma once

#include "workers/base/file_descriptor.h"
#include "workers/host/port_config.h"

namespace flowshift {

// A raw socket of AF_PACKET or AF_XDP that never blocks.
FileDescriptor open_raw_socket(const PortConfig& port, int family);
// An AF_XDP socket whose UMEM is that file. Only the helper may lock so much memory.
FileDescriptor open_umem_socket(const PortConfig& port, int memory, unsigned buffer_bytes);

// A queue of the port's tap, with the flags of TUNSETIFF. The tap is made if there is none.
FileDescriptor open_tap_queue(const PortConfig& port, unsigned flags);
void set_tap_mtu(const PortConfig& port, std::size_t mtu);

// Does to a device that has come back what was done to the first before the worker started. The
// result keeps the kernel from forwarding the device's packets, for as long as it is open.
FileDescriptor prepare_device(const PortConfig& port);

}  // namespace flowshift
