#pragma once

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <cstdint>

#include "workers/base/file_descriptor.h"

namespace flowshift {

// A raw socket that never blocks. Its calls throw std::system_error.
class Socket {
 public:
  Socket(int family, const char* failure)
      : descriptor_(checked(socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), failure)) {}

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

 private:
  FileDescriptor descriptor_;
};

// It receives nothing until it is bound to a protocol.
class PacketSocket : public Socket {
 public:
  PacketSocket() : Socket(AF_PACKET, "cannot open a packet socket") {}

  void bind_to(int interface, std::uint16_t protocol) const {
    const sockaddr_ll address{
        .sll_family = AF_PACKET, .sll_protocol = protocol, .sll_ifindex = interface};
    checked(bind(get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
            "cannot bind a packet socket");
  }
};

}  // namespace flowshift
