#pragma once

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <cstdint>

#include "workers/live/kernel/descriptor.h"

namespace flowshift {

// An AF_PACKET socket, which receives nothing until it is bound to a protocol. Its calls throw
// std::system_error.
class PacketSocket {
 public:
  PacketSocket()
      : descriptor_(checked(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                            "cannot open a packet socket")) {}

  int get() const { return descriptor_.get(); }

  void bind_to(int interface, std::uint16_t protocol) const {
    const sockaddr_ll address{
        .sll_family = AF_PACKET, .sll_protocol = protocol, .sll_ifindex = interface};
    checked(bind(get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
            "cannot bind a packet socket");
  }

  template <typename Value>
  void set(int level, int option, const Value& value, const char* failure) const {
    checked(setsockopt(get(), level, option, &value, sizeof(value)), failure);
  }

  template <typename Value>
  Value option(int level, int option) const {
    Value value{};
    socklen_t size = sizeof(value);
    checked(getsockopt(get(), level, option, &value, &size), "cannot query a packet socket");
    return value;
  }

 private:
  Descriptor descriptor_;
};

}  // namespace flowshift
