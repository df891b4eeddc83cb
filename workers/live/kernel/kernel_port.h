#pragma once

#include <linux/if_ether.h>

#include <atomic>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "workers/base/counter.h"
#include "workers/bpf/bpf_reta.h"
#include "workers/live/kernel/buffer_pool.h"
#include "workers/live/kernel/device_losses.h"
#include "workers/live/kernel/interface.h"
#include "workers/live/port.h"

namespace flowshift {

class XdpNic;

// One of the kernel's network interfaces, however its frames are reached. They are copied into the
// core's pool at once, so that one held during a hand-off does not stop a ring.
class KernelPort : public Port {
 public:
  static constexpr std::size_t kVlanTagBytes = 4;
  static constexpr std::size_t longest_frame(std::size_t mtu) {
    return ETH_HLEN + kVlanTagBytes + mtu;
  }

  // What the ports of a driver have in common.
  struct Shared {
    std::deque<BufferPool>* pools;  // One for each core.
    const BpfReta* reta;            // Null without one.
    std::size_t queues;             // With a RETA, one for each planned core.
    std::size_t mtu;
    Nanos epoch;  // A time on the kernel's clock before any packet.
    XdpNic* nic;  // Null without one. With one, each frame has an xdp::Shim in front.
    // Null without one. It steers as the RETA does, and priority packets to rings of their own.
    const FileDescriptor* priority_program = nullptr;
  };

  std::size_t queue_count() const final { return tallies_.size(); }
  std::size_t queue_depth() const override { return config().queue_size; }
  MacAddress mac() const override { return interface_.mac; }
  std::size_t mtu() const final { return interface_.mtu; }

  std::size_t transmit(CoreId core, Batch packets) final;

  Losses losses(QueueId queue) override;
  void stop_receiving() final { device_losses_.refresh(); }
  std::vector<std::string> warnings() const override;

 protected:
  // Written by the queue's reader.
  struct alignas(kCacheLine) Tally {
    std::uint64_t received = 0;
    Nanos latest_timestamp = 0;
    Counter too_long;
    Counter without_buffer;
    Counter without_checksum;
  };

  // Throws std::system_error.
  KernelPort(PortConfig config, const Interface& interface, const Shared& shared,
             std::size_t queues, DeviceLosses::Side side = DeviceLosses::Side::kReceive);

  const Shared& shared() const { return shared_; }
  Tally& tally(QueueId queue) { return tallies_[queue]; }

  // Gives the packet a buffer for a frame of that length and outer EtherType. False if the frame
  // is to be dropped, which is then counted.
  bool make_room(CoreId core, QueueId queue, std::size_t length, Be16 type, Packet& packet);
  // The same for a frame that has its VLAN tag in place and no timestamp. It fills in the packet.
  bool copy_in(CoreId core, QueueId queue, std::span<const std::uint8_t> frame, Nanos now,
               Packet& packet);
  // After a failed system call.
  void note_send_error();

  // For the control thread. Frames that found the queue full.
  virtual std::uint64_t overflows(QueueId /*queue*/) { return 0; }

 private:
  Interface interface_;
  Shared shared_;
  std::vector<Tally> tallies_;
  DeviceLosses device_losses_;
  std::atomic<int> send_error_{0};
};

}  // namespace flowshift
