#pragma once

#include <xdp/xsk.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "workers/base/counter.h"
#include "workers/live/kernel/mapping.h"
#include "workers/live/kernel/socket.h"
#include "workers/live/port.h"
#include "workers/live/xdp/umem.h"

namespace flowshift {

// An AF_XDP socket on one queue of a device. The kernel uses zero copy if the driver has it.
//
// The rings are libxdp's. It is not left to set them up, since it would open the socket itself,
// which a worker may no longer do when a device comes back.
class XdpSocket {
 public:
  static constexpr std::uint32_t kTransmitSlots = 1024;

  struct Place {
    const PortConfig* port;
    std::uint8_t borrower;  // See Umem::lend().
    int interface;
    std::uint32_t queue;
  };

  // The port's later sockets share the UMEM of its `first`. Throws std::system_error.
  XdpSocket(const Place& place, Umem& umem, const XdpSocket* first);
  // Another worker's, which is bound already. Its rings are left alone until take_over().
  XdpSocket(const Place& place, Umem& umem, int inherited);

  // Goes on from where the rings are now.
  void take_over();
  void forget_overflows() { earlier_overflows_ += overflows(); }

  int descriptor() const { return socket_.get(); }
  bool is_zero_copy() const;
  // Frames that found no buffer or no slot.
  std::uint64_t overflows() const;

  // For one reader at a time, who then owns the buffers.
  std::size_t receive(CoreId core, std::span<xdp_desc> frames);
  std::size_t backlog() const;

  // The transmit side, as SharedSender takes it.
  class Sender {
   public:
    using Frame = xdp_desc;

    explicit Sender(XdpSocket& socket) : socket_(&socket), is_zero_copy_(socket.is_zero_copy()) {}

    std::size_t send(CoreId core, std::span<Frame> frames);
    bool has_sent_all_but(CoreId core, std::uint64_t recent);
    bool poll(CoreId core);
    void discard(CoreId core, Frame frame);
    // See PortHandover. Call take_over() after XdpSocket::take_over().
    void let_go() { pending_ = 0; }
    void take_over() {
      pending_ = socket_->transmit_.cached_prod - socket_->completed_.cached_cons;
    }
    // The device is gone, so what it has not taken yet will never leave.
    void count_untaken_as_lost();
    Unsent unsent() const { return {.packets = lost_packets_.get(), .bytes = lost_bytes_.get()}; }

   private:
    void wake_kernel();
    void collect(CoreId core);
    void count_lost(std::uint32_t bytes) {
      lost_packets_.add();
      lost_bytes_.add(bytes);
    }

    XdpSocket* socket_;
    bool is_zero_copy_;
    std::size_t pending_ = 0;  // Not yet completed.
    std::uint64_t sent_ = 0;
    std::uint64_t awaited_ = 0;  // So many frames will have left by the deadline.
    Nanos deadline_ = 0;
    Counter lost_packets_;
    Counter lost_bytes_;
  };

 private:
  template <typename Ring>
  void map(Ring& ring, const xdp_ring_offset& offsets, std::uint32_t slots, std::size_t slot_bytes,
           off_t page);
  void make_rings() const;
  void map_rings();
  // Twice the size, since the kernel says late which entries it has taken.
  std::uint32_t fill_slots() const { return 2 * slots_; }
  void bind_to(const Place& place, const XdpSocket* first) const;
  void refill(CoreId core);

  Umem* umem_;
  std::uint8_t borrower_;
  std::uint32_t slots_;
  Socket socket_;
  std::deque<Mapping> mappings_;
  std::uint64_t earlier_overflows_ = 0;  // Another worker has counted them.

  alignas(kCacheLine) xsk_ring_cons received_{};
  xsk_ring_prod fill_{};
  std::uint32_t lent_ = 0;  // Buffers in `received_` and `fill_`.

  alignas(kCacheLine) xsk_ring_prod transmit_{};
  xsk_ring_cons completed_{};
};

}  // namespace flowshift
