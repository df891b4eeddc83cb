#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <vector>

#include "workers/live/kernel/kernel_port.h"
#include "workers/live/kernel/receive_ring.h"

namespace flowshift {

// An `af_packet` port. It is promiscuous, and each core sends through a packet socket of its own.
// A queue may have a second ring, which a flood of regular packets cannot fill. The two are read in
// the order of arrival, so it does not matter which one a packet takes.
class SocketPort final : public KernelPort {
 public:
  // Throws std::system_error.
  SocketPort(PortConfig config, const Interface& interface, const Shared& shared);

  std::size_t queue_depth() const override;
  bool steers_priority() const override { return shared().steers_priority; }
  std::uint64_t out_of_order_bit() const override { return kCameLate; }
  std::size_t backlog(QueueId queue) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override;
  Losses losses(QueueId queue) override;

  // See PortHandover. kNever undoes it.
  void stop_at(Nanos time) { stops_at_ = time; }
  bool has_stopped() const;
  void catch_up(Nanos time);
  void forget_losses();

 private:
  // In a sequence number: the queue has had a packet with a later timestamp.
  static constexpr std::uint64_t kCameLate = 1;

  // A queue's reader writes it.
  struct alignas(kCacheLine) Reading {
    ReceiveRing* ring = nullptr;  // That of the latest frame.
    Nanos latest_timestamp = 0;
    // The same moment on the engine's clock and on the kernel's.
    Nanos now = 0;
    Nanos kernel_now = 0;
    std::atomic<Nanos> stopped_at{kNever};
  };

  bool read(QueueId queue, Nanos now) override;
  void release_frame(QueueId queue) override { readings_[queue].ring->pop(); }
  std::size_t send(CoreId core, std::span<const Coalescer::Message> messages) override;
  std::uint64_t overflows(QueueId queue) override;

  // Null if the queue is empty.
  ReceiveRing* ring_with_oldest(QueueId queue);
  bool is_at_stop(QueueId queue, Nanos stop);
  void fetch_frame(ReceiveRing& ring, RxQueue& rx_queue);
  void stamp(Reading& reading, Nanos now, Arrival& arrival) const;

  std::deque<ReceiveRing> rings_;
  std::deque<ReceiveRing> priority_rings_;
  std::vector<Reading> readings_;
  std::vector<PacketSocket> senders_;
  std::atomic<Nanos> stops_at_{kNever};
};

}  // namespace flowshift
