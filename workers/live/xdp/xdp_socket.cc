#include "workers/live/xdp/xdp_socket.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <type_traits>
#include <utility>

namespace flowshift {
namespace {

std::uint32_t read_shared(const std::uint32_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

}  // namespace

XdpSocket::XdpSocket(const Place& place, Umem& umem, const XdpSocket* first)
    : umem_(&umem),
      borrower_(place.borrower),
      slots_(place.port->queue_size),
      socket_(first != nullptr ? open_raw_socket(*place.port, AF_XDP)
                               : open_umem_socket(*place.port, umem.file(), Umem::kBufferBytes)) {
  socket_.enlarge_send_buffer();
  make_rings();
  map_rings();
  refill(Umem::kNoCore);
  bind_to(place, first);
}

XdpSocket::XdpSocket(const Place& place, Umem& umem, int inherited)
    : umem_(&umem),
      borrower_(place.borrower),
      slots_(place.port->queue_size),
      socket_(FileDescriptor::copy_of(inherited)) {
  try {
    map_rings();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::device_or_resource_busy) throw;
    throw PortError(*place.port,
                    "an upgrade needs Linux 6.4 for af_xdp; restart the worker instead");
  }
}

void XdpSocket::take_over() {
  for (xsk_ring_cons* ring : {&received_, &completed_})
    ring->cached_prod = ring->cached_cons = read_shared(ring->consumer);
  for (xsk_ring_prod* ring : {&fill_, &transmit_}) {
    ring->cached_prod = read_shared(ring->producer);
    ring->cached_cons = read_shared(ring->consumer) + ring->size;
  }
  lent_ = fill_.cached_prod - received_.cached_cons;
}

template <typename Ring>
void XdpSocket::map(Ring& ring, const xdp_ring_offset& offsets, std::uint32_t slots,
                    std::size_t slot_bytes, off_t page) {
  const Mapping& memory =
      mappings_.emplace_back(descriptor(), offsets.desc + slots * slot_bytes, page);
  ring = {.cached_cons = std::is_same_v<Ring, xsk_ring_prod> ? slots : 0,
          .mask = slots - 1,
          .size = slots,
          .producer = memory.at<std::uint32_t>(offsets.producer),
          .consumer = memory.at<std::uint32_t>(offsets.consumer),
          .ring = memory.at<std::byte>(offsets.desc),
          .flags = memory.at<std::uint32_t>(offsets.flags)};
}

void XdpSocket::make_rings() const {
  constexpr const char* kFailure = "cannot make an XDP ring";
  socket_.set(SOL_XDP, XDP_RX_RING, slots_, kFailure);
  socket_.set(SOL_XDP, XDP_UMEM_FILL_RING, fill_slots(), kFailure);
  socket_.set(SOL_XDP, XDP_TX_RING, kTransmitSlots, kFailure);
  socket_.set(SOL_XDP, XDP_UMEM_COMPLETION_RING, kTransmitSlots, kFailure);
}

void XdpSocket::map_rings() {
  const auto offsets = socket_.option<xdp_mmap_offsets>(SOL_XDP, XDP_MMAP_OFFSETS);
  map(received_, offsets.rx, slots_, sizeof(xdp_desc), XDP_PGOFF_RX_RING);
  map(fill_, offsets.fr, fill_slots(), sizeof(std::uint64_t), XDP_UMEM_PGOFF_FILL_RING);
  map(transmit_, offsets.tx, kTransmitSlots, sizeof(xdp_desc), XDP_PGOFF_TX_RING);
  map(completed_, offsets.cr, kTransmitSlots, sizeof(std::uint64_t),
      XDP_UMEM_PGOFF_COMPLETION_RING);
}

// The kernel frees a queue a little after its last socket closed, which a restart can outrun.
void XdpSocket::bind_to(const Place& place, const XdpSocket* first) const {
  const sockaddr_xdp address{
      .sxdp_family = AF_XDP,
      .sxdp_flags =
          static_cast<std::uint16_t>(first != nullptr ? XDP_SHARED_UMEM : XDP_USE_NEED_WAKEUP),
      .sxdp_ifindex = static_cast<std::uint32_t>(place.interface),
      .sxdp_queue_id = place.queue,
      .sxdp_shared_umem_fd =
          static_cast<std::uint32_t>(first != nullptr ? first->descriptor() : 0)};
  int result = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (attempt != 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    result = bind(descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof(address));
    if (result == 0 || errno != EBUSY) break;
  }
  checked(result, "cannot bind an XDP socket");
}

bool XdpSocket::is_zero_copy() const {
  return (socket_.option<xdp_options>(SOL_XDP, XDP_OPTIONS).flags & XDP_OPTIONS_ZEROCOPY) != 0;
}

std::uint64_t XdpSocket::overflows() const {
  const auto counts = socket_.option<xdp_statistics>(SOL_XDP, XDP_STATISTICS);
  return counts.rx_dropped + counts.rx_ring_full - earlier_overflows_;
}

std::size_t XdpSocket::backlog() const {
  return read_shared(received_.producer) - received_.cached_cons;
}

std::size_t XdpSocket::receive(CoreId core, std::span<xdp_desc> frames) {
  // libxdp would stop at what it last saw, which makes bursts short.
  received_.cached_prod = read_shared(received_.producer);
  std::uint32_t first = 0;
  const std::uint32_t count = xsk_ring_cons__peek(&received_, frames.size(), &first);
  for (std::uint32_t i = 0; i < count; ++i) {
    frames[i] = *xsk_ring_cons__rx_desc(&received_, first + i);
    umem_->lend(frames[i].addr, 0);
    __builtin_prefetch(umem_->at(frames[i].addr));
  }
  if (count != 0) xsk_ring_cons__release(&received_, count);
  lent_ -= count;
  if (lent_ != slots_) refill(core);
  // A driver with zero copy stops when it finds the fill ring empty.
  if (count == 0 && xsk_ring_prod__needs_wakeup(&fill_) != 0)
    recvfrom(descriptor(), nullptr, 0, MSG_DONTWAIT, nullptr, nullptr);
  return count;
}

void XdpSocket::refill(CoreId core) {
  const std::uint32_t wanted = std::min(slots_ - lent_, xsk_prod_nb_free(&fill_, slots_ - lent_));
  std::uint32_t count = 0;
  for (std::uint32_t slot = 0; count < wanted; ++count) {
    const std::optional<std::uint64_t> buffer = umem_->take(core);
    if (!buffer) break;
    umem_->lend(*buffer, borrower_);
    xsk_ring_prod__reserve(&fill_, 1, &slot);
    *xsk_ring_prod__fill_addr(&fill_, slot) = *buffer;
  }
  xsk_ring_prod__submit(&fill_, count);
  lent_ += count;
}

std::size_t XdpSocket::Sender::send(CoreId core, std::span<Frame> frames) {
  if (pending_ + frames.size() > kTransmitSlots) poll(core);
  xsk_ring_prod& ring = socket_->transmit_;
  const std::uint32_t count = std::min<std::size_t>(
      {frames.size(), kTransmitSlots - pending_, xsk_prod_nb_free(&ring, frames.size())});
  std::uint32_t first = 0;
  xsk_ring_prod__reserve(&ring, count, &first);
  for (std::uint32_t i = 0; i < count; ++i) {
    socket_->umem_->lend(frames[i].addr, socket_->borrower_);
    *xsk_ring_prod__tx_desc(&ring, first + i) = frames[i];
  }
  xsk_ring_prod__submit(&ring, count);
  pending_ += count;
  sent_ += count;
  return count;
}

bool XdpSocket::Sender::poll(CoreId core) {
  if (pending_ == 0) return false;
  if (xsk_ring_prod__needs_wakeup(&socket_->transmit_) != 0) wake_kernel();
  collect(core);
  return pending_ != 0;
}

// Without zero copy, a call sends up to 32 frames. It stops after one that the device has dropped.
void XdpSocket::Sender::wake_kernel() {
  xsk_ring_prod& ring = socket_->transmit_;
  for (std::uint32_t taken = read_shared(ring.consumer);;) {
    const bool has_failed = sendto(socket_->descriptor(), nullptr, 0, MSG_DONTWAIT, nullptr, 0) < 0;
    const std::uint32_t before = std::exchange(taken, read_shared(ring.consumer));
    if (!has_failed || taken == before) return;
    if (errno == EBUSY) {
      count_lost(xsk_ring_prod__tx_desc(&ring, taken - 1)->len);
    }
    if (taken == ring.cached_prod) return;
  }
}

void XdpSocket::Sender::collect(CoreId core) {
  xsk_ring_cons& ring = socket_->completed_;
  std::uint32_t first = 0;
  const std::uint32_t count = xsk_ring_cons__peek(&ring, kTransmitSlots, &first);
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint64_t address = *xsk_ring_cons__comp_addr(&ring, first + i);
    socket_->umem_->lend(address, 0);
    socket_->umem_->give_back(core, address);
  }
  if (count != 0) xsk_ring_cons__release(&ring, count);
  pending_ -= count;
}

// A driver with zero copy may report completions only in batches, so a quiet queue never seems
// empty. There a frame gets a fixed time to leave, from when the driver has taken it.
bool XdpSocket::Sender::has_sent_all_but(CoreId core, std::uint64_t recent) {
  constexpr Nanos kLongestInDevice = 2 * kMillisecond;
  poll(core);
  if (pending_ <= recent) return true;
  const xsk_ring_prod& ring = socket_->transmit_;
  if (!is_zero_copy_ || ring.cached_prod - read_shared(ring.consumer) > recent) return false;
  const Nanos now = CycleClock::calibrated().now();
  if (std::exchange(awaited_, sent_ - recent) != sent_ - recent) deadline_ = now + kLongestInDevice;
  return now >= deadline_;
}

void XdpSocket::Sender::count_untaken_as_lost() {
  xsk_ring_prod& ring = socket_->transmit_;
  for (std::uint32_t slot = read_shared(ring.consumer); slot != ring.cached_prod; ++slot) {
    count_lost(xsk_ring_prod__tx_desc(&ring, slot)->len);
  }
}

void XdpSocket::Sender::discard(CoreId core, Frame frame) {
  count_lost(frame.len);
  socket_->umem_->give_back(core, frame.addr);
}

}  // namespace flowshift
