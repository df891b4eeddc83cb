#pragma once

#include <linux/if_packet.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/base/reservation.h"
#include "workers/live/kernel/mapping.h"
#include "workers/live/kernel/socket.h"

namespace flowshift {

// A packet socket whose frames the kernel writes to shared memory. It is TPACKET_V2, because
// version 3 keeps frames back until a block fills or a millisecond passes.
class alignas(kCacheLine) ReceiveRing {
 public:
  // Setting up throws std::system_error.
  ReceiveRing(const PortConfig& port, int interface, std::size_t longest_frame);

  // In a group, an eBPF program picks one ring for each frame, by the order in which they joined.
  std::uint16_t create_group(int program);
  void join_group(std::uint16_t group);
  // Starts to receive. Before this it refuses every frame, or each ring would get a copy while
  // their group is forming.
  void begin();

  // For one reader at a time. The oldest frame, or null.
  const tpacket2_hdr* front() const { return is_filled(head_) ? &slot(head_) : nullptr; }
  // Once for each frame: its VirtioHeader and all its bytes. A frame that is larger than its slot
  // goes to `scratch`. Empty if the kernel had no room to keep it.
  std::span<std::uint8_t> read_front(std::span<std::uint8_t> scratch);
  void pop();
  std::size_t backlog() const;

  // For one other thread. Frames that found the ring full.
  std::uint64_t overflows();
  void forget_overflows() {
    overflows();
    overflows_ = 0;
  }

 private:
  tpacket2_hdr& slot(std::size_t position) const {
    return *memory_.at<tpacket2_hdr>((position & (slots_ - 1)) * slot_bytes_);
  }
  bool is_filled(std::size_t position) const {
    return (__atomic_load_n(&slot(position).tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER) != 0;
  }
  // Returns its size.
  std::size_t make_ring() const;
  void join(std::uint16_t group, unsigned flags);

  PacketSocket socket_;
  std::size_t slots_;
  std::size_t slot_bytes_;
  Mapping memory_;
  std::size_t head_ = 0;
  std::uint64_t overflows_ = 0;
};

}  // namespace flowshift
