#pragma once

#include <cstddef>
#include <deque>

#include "workers/live/kernel/receive_ring.h"
#include "workers/live/kernel/wire_port.h"

namespace flowshift {

// An `af_packet` port. A queue may have a second ring, which a flood of regular packets cannot
// fill. The two are read in the order of arrival, so it does not matter which one a packet takes.
class SocketPort final : public WirePort {
 public:
  // Throws std::system_error.
  SocketPort(PortConfig config, const Interface& interface, const Shared& shared);

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  bool came_out_of_order(const Packet& packet) const override;
  std::size_t backlog(QueueId queue) override;
  Losses losses(QueueId queue) override;
  std::size_t queue_depth() const override;
  bool steers_priority() const override { return !priority_rings_.empty(); }

 private:
  std::uint64_t overflows(QueueId queue) override;
  // Null if the queue is empty.
  ReceiveRing* ring_with_oldest(QueueId queue);
  bool copy_out(CoreId core, QueueId queue, const tpacket2_hdr& slot, Packet& packet);

  std::deque<ReceiveRing> rings_;
  std::deque<ReceiveRing> priority_rings_;
};

}  // namespace flowshift
