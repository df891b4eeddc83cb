#pragma once

#include <cstddef>
#include <deque>
#include <optional>

#include "workers/live/kernel/wire_port.h"
#include "workers/live/kernel/xdp_socket.h"

namespace flowshift {

// An `af_xdp` port: a socket on each receive queue of the device, and a program that gives them
// every frame before the kernel's stack sees it.
class XdpPort final : public WirePort {
 public:
  // Throws PortError or std::system_error.
  XdpPort(PortConfig config, const Interface& interface, const Shared& shared);

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId queue) override { return sockets_[queue].backlog(); }
  std::vector<std::string> warnings() const override;

 private:
  std::uint64_t overflows(QueueId queue) override { return sockets_[queue].overflows(); }

  bool strips_vlan_tags_;
  std::deque<XdpSocket> sockets_;
  std::optional<FileDescriptor> attachment_;
};

}  // namespace flowshift
