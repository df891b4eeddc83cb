#pragma once

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <cstdint>

#include "workers/live/kernel/port_helper.h"

namespace flowshift {

// A raw socket that never blocks. Its calls throw std::system_error.
class Socket {
 public:
  explicit Socket(FileDescriptor descriptor) : descriptor_(std::move(descriptor)) {}

  int get() const { return descriptor_.get(); }

  template <typename Value>
  void set(int level, int option, const Value& value, const char* failure) const {
    checked(setsockopt(get(), level, option, &value, sizeof(value)), failure);
  }

  template <typename Value>
  Value option(int level, int option) const {
    Value value{};
    socklen_t size = sizeof(value);
    checked(getsockopt(get(), level, option, &value, &size), "cannot query a socket");
    return value;
  }

  // Only a privileged process may exceed net.core.wmem_max or rmem_max. A socket from the port
  // helper is large enough already.
  void enlarge(int buffer, int forced, int bytes) const {
    if (option<int>(SOL_SOCKET, buffer) >= 2 * bytes) return;
    if (setsockopt(get(), SOL_SOCKET, forced, &bytes, sizeof(bytes)) == 0) return;
    set(SOL_SOCKET, buffer, bytes, "cannot size a socket's buffer");
  }
  void enlarge_send_buffer() const { enlarge(SO_SNDBUF, SO_SNDBUFFORCE, 4 << 20U); }

 private:
  FileDescriptor descriptor_;
};

// It receives nothing until it is bound to a protocol.
class PacketSocket : public Socket {
 public:
  explicit PacketSocket(const PortConfig& port) : Socket(open_raw_socket(port, AF_PACKET)) {}

  void use_virtio_headers() const {
    set(SOL_PACKET, PACKET_VNET_HDR, 1, "cannot ask for virtio headers");
  }
  // For as long as the socket is open.
  void make_promiscuous(int interface) const {
    set(SOL_PACKET, PACKET_ADD_MEMBERSHIP,
        packet_mreq{.mr_ifindex = interface, .mr_type = PACKET_MR_PROMISC},
        "cannot make the device promiscuous");
  }

  void bind_to(int interface, std::uint16_t protocol) const {
    const sockaddr_ll address{
        .sll_family = AF_PACKET, .sll_protocol = protocol, .sll_ifindex = interface};
    checked(bind(get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
            "cannot bind a packet socket");
  }
};

}  // namespace flowshift
