#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "workers/base/counter.h"
#include "workers/bpf/bpf_reta.h"
#include "workers/live/kernel/buffer_pool.h"
#include "workers/live/kernel/device_losses.h"
#include "workers/live/kernel/interface.h"
#include "workers/live/offload/coalescer.h"
#include "workers/live/offload/segmenter.h"
#include "workers/live/port.h"

namespace flowshift {

class XdpNic;

// A packet socket or a tap. Frames are copied into the core's pool at once, so that one held during
// a hand-off does not stop a ring. The copy also cuts up large TSO and GRO frames, and finishes
// partial checksums.
class KernelPort : public Port {
 public:
  // What the ports of a driver have in common.
  struct Shared {
    std::deque<BufferPool>* pools;  // One for each core.
    const BpfReta* reta;            // Null unless one of the next two holds.
    bool steers;
    bool steers_priority;  // To rings of their own.
    std::size_t queues;    // If it steers, one for each planned core.
    std::size_t mtu;
    Nanos epoch;  // A time on the kernel's clock before any packet.
    XdpNic* nic;  // Null without one. With one, each frame has a shim in front.
  };

  std::size_t queue_count() const final { return rx_queues_.size(); }
  MacAddress mac() const override { return interface_.mac; }
  std::size_t mtu() const final { return interface_.mtu; }

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) final;
  std::uint64_t take_extra_segments(QueueId queue) final {
    return std::exchange(rx_queues_[queue].extra_segments, 0);
  }
  std::size_t transmit(CoreId core, Batch packets) final;
  std::size_t transmit_copies(CoreId core, Batch packets) final {
    return send(core, Coalescer(packets, 0).messages());
  }

  Losses losses(QueueId queue) override;
  void stop_receiving() final { device_losses_.refresh(); }
  std::vector<std::string> warnings() const override;
  LinkStatus probe() override { return control_.link_of(interface_.index); }

 protected:
  // The most that the kernel merges, with BIG TCP, and room for what comes before a frame.
  static constexpr std::size_t kScratchBytes = 513 << 10U;

  // A frame as the kernel gave it, with its VLAN tag in place.
  struct Arrival {
    std::span<const std::uint8_t> frame;
    VirtioHeader virtio;
    Nanos time;
    std::uint64_t sequence;
    std::uint64_t tag;
    bool was_untagged;  // When the kernel steered it.
  };

  // A queue's reader writes it.
  struct alignas(kCacheLine) RxQueue {
    Reservation scratch{kScratchBytes};
    Arrival arrival{};
    Segmenter segmenter;
    BucketId bucket = 0;
    Counter too_long;
    Counter without_buffer;
    std::uint64_t extra_segments = 0;
  };

  // Throws std::system_error.
  KernelPort(PortConfig config, const Interface& interface, const Shared& shared,
             DeviceLosses::Side side = DeviceLosses::Side::kReceive);

  const Shared& shared() const { return shared_; }
  RxQueue& rx_queue(QueueId queue) { return rx_queues_[queue]; }
  // After a failed system call.
  void note_send_error();

  // Fills in the queue's arrival, whose frame must last until the next call. It is empty for a
  // frame that was counted as lost. False if the queue is empty.
  virtual bool read(QueueId queue, Nanos now) = 0;
  // Returns how many packets the kernel took, of the first messages.
  virtual std::size_t send(CoreId core, std::span<const Coalescer::Message> messages) = 0;
  // For the control thread. Frames that found the queue full.
  virtual std::uint64_t overflows(QueueId /*queue*/) { return 0; }
  // The frame of the latest read() is not needed any more.
  virtual void release_frame(QueueId /*queue*/) {}

 private:
  // Each is false if there is no packet.
  bool take_arrival(CoreId core, RxQueue& rx_queue, Packet& packet);
  bool take_segment(CoreId core, RxQueue& rx_queue, Packet& packet);
  bool make_room(CoreId core, RxQueue& rx_queue, std::size_t length, Packet& packet);

  Interface interface_;
  Shared shared_;
  std::deque<RxQueue> rx_queues_;
  DeviceControl control_;
  DeviceLosses device_losses_;
  std::atomic<int> send_error_{0};
};

}  // namespace flowshift
