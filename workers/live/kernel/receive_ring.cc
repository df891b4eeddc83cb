#include "workers/live/kernel/receive_ring.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <utility>

#include "workers/live/offload/virtio_header.h"

namespace flowshift {
namespace {

// More than the kernel puts before a frame, with its padding.
constexpr std::size_t kSlotHeaderBytes = 96;
constexpr std::size_t kSmallestSlot = 1024;  // So that the smallest ring fills a block.
constexpr std::size_t kSmallestBlock = 64 << 10U;
constexpr int kLargeFrameBytes = 16 << 20U;
// PACKET_FANOUT_FLAG_IGNORE_OUTGOING saves the filter some work. Linux before 6.2 ignores it.
constexpr unsigned kIgnoreOutgoing = 0x4000;

constexpr std::array<sock_filter, 1> kNothing{{BPF_STMT(BPF_RET | BPF_K, 0)}};
constexpr std::array<sock_filter, 4> kIncoming{{
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, 0),
    BPF_STMT(BPF_RET | BPF_K, ~0U),
}};

template <std::size_t kLength>
void accept_only(const PacketSocket& socket, std::array<sock_filter, kLength> filter) {
  socket.set(SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{.len = kLength, .filter = filter.data()},
             "cannot filter a packet socket");
}

}  // namespace

ReceiveRing::ReceiveRing(const PortConfig& port, int interface, std::size_t longest_frame)
    : socket_(port),
      slots_(port.queue_size),
      slot_bytes_(std::max(std::bit_ceil(kSlotHeaderBytes + longest_frame), kSmallestSlot)),
      memory_(socket_.get(), make_ring(), 0) {
  accept_only(socket_, kNothing);
  socket_.bind_to(interface, htons(ETH_P_ALL));
}

std::size_t ReceiveRing::make_ring() const {
  const std::size_t block_bytes = std::max(slot_bytes_, kSmallestBlock);
  const tpacket_req ring{.tp_block_size = static_cast<unsigned>(block_bytes),
                         .tp_block_nr = static_cast<unsigned>(slots_ * slot_bytes_ / block_bytes),
                         .tp_frame_size = static_cast<unsigned>(slot_bytes_),
                         .tp_frame_nr = static_cast<unsigned>(slots_)};
  constexpr const char* kFailure = "cannot make a receive ring";
  socket_.set(SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}, kFailure);
  socket_.use_virtio_headers();
  socket_.set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1, kFailure);
  // A frame that is too large for its slot waits in the socket's buffer as well.
  socket_.set(SOL_PACKET, PACKET_COPY_THRESH, 1, kFailure);
  socket_.enlarge(SO_RCVBUF, SO_RCVBUFFORCE, kLargeFrameBytes);
  socket_.set(SOL_PACKET, PACKET_RX_RING, ring, kFailure);
  return slots_ * slot_bytes_;
}

std::uint16_t ReceiveRing::create_group(int program) {
  join(0, PACKET_FANOUT_FLAG_UNIQUEID);
  socket_.set(SOL_PACKET, PACKET_FANOUT_DATA, program, "cannot attach the eBPF program");
  return static_cast<std::uint16_t>(socket_.option<std::uint32_t>(SOL_PACKET, PACKET_FANOUT));
}

void ReceiveRing::join_group(std::uint16_t group) { join(group, 0); }

void ReceiveRing::join(std::uint16_t group, unsigned flags) {
  const std::uint32_t request = (PACKET_FANOUT_EBPF | kIgnoreOutgoing | flags) << 16U | group;
  socket_.set(SOL_PACKET, PACKET_FANOUT, request, "cannot join a fanout group");
}

void ReceiveRing::begin() { accept_only(socket_, kIncoming); }

std::span<std::uint8_t> ReceiveRing::read_front(std::span<std::uint8_t> scratch) {
  tpacket2_hdr& front = slot(head_);
  if ((front.tp_status & TP_STATUS_COPY) == 0) {
    if (front.tp_snaplen != front.tp_len) return {};
    return {reinterpret_cast<std::uint8_t*>(&front) + front.tp_mac - sizeof(VirtioHeader),
            sizeof(VirtioHeader) + front.tp_len};
  }
  // After the device has been down, the first call reports only that.
  ssize_t length = recv(socket_.get(), scratch.data(), scratch.size(), 0);
  if (length < 0 && errno == ENETDOWN)
    length = recv(socket_.get(), scratch.data(), scratch.size(), 0);
  const bool is_whole = std::cmp_equal(length, sizeof(VirtioHeader) + front.tp_len);
  return scratch.first(is_whole ? length : 0);
}

void ReceiveRing::pop() {
  __atomic_store_n(&slot(head_++).tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
}

std::size_t ReceiveRing::backlog() const {
  const auto positions = std::views::iota(head_, head_ + slots_);
  const auto first_empty =
      std::ranges::partition_point(positions, [&](std::size_t each) { return is_filled(each); });
  return static_cast<std::size_t>(first_empty - positions.begin());
}

std::uint64_t ReceiveRing::overflows() {
  // Reading the kernel's count clears it.
  return overflows_ += socket_.option<tpacket_stats>(SOL_PACKET, PACKET_STATISTICS).tp_drops;
}

}  // namespace flowshift
