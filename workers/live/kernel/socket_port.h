#pragma once

#include <cstddef>
#include <deque>

#include "workers/live/kernel/receive_ring.h"
#include "workers/live/kernel/wire_port.h"

namespace flowshift {

// An `af_packet` port.
class SocketPort final : public WirePort {
 public:
  // Throws std::system_error.
  SocketPort(PortConfig config, const Interface& interface, const Shared& shared);

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  bool came_out_of_order(const Packet& packet) const override;
  std::size_t backlog(QueueId queue) override { return rings_[queue].backlog(); }

 private:
  std::uint64_t overflows(QueueId queue) override { return rings_[queue].overflows(); }
  bool copy_out(CoreId core, QueueId queue, const tpacket2_hdr& slot, Packet& packet);

  std::deque<ReceiveRing> rings_;
};

}  // namespace flowshift
