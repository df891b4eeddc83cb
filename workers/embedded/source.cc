#include "workers/embedded/source.h"

#include <fmt/core.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include <bit>
#include <cstdlib>
#include <stdexcept>

namespace flowshift::embedded {
namespace {

constexpr std::size_t kSmallestRxRing = 64;
constexpr std::size_t kLargestRxRing = 1U << 20U;

// In plain memory, since the program's DPDK heap may be small.
rte_ring* make_ring(std::size_t slots) {
  if (!std::has_single_bit(slots) || slots < kSmallestRxRing || slots > kLargestRxRing) {
    throw std::invalid_argument(fmt::format("must be a power of two from {} to {}, not {}",
                                            kSmallestRxRing, kLargestRxRing, slots));
  }
  void* memory = std::aligned_alloc(alignof(rte_ring), rte_ring_get_memsize(slots));
  if (memory == nullptr) throw std::bad_alloc();
  auto* ring = static_cast<rte_ring*>(memory);
  rte_ring_init(ring, "rx_ring", slots, RING_F_SC_DEQ);
  return ring;
}

}  // namespace

RxRing::RxRing(std::size_t capacity) : capacity_(capacity), ring_(make_ring(capacity), std::free) {}

RxRing::~RxRing() {
  for (rte_mbuf* unread = nullptr; receive(&unread, 1) != 0;) rte_pktmbuf_free(unread);
}

void RxRing::open() {
  State unopened = State::kNew;
  state_.compare_exchange_strong(unopened, State::kOpen, std::memory_order_relaxed);
}

std::size_t RxRing::offer(rte_mbuf* const* packets, std::size_t count) {
  if (state_.load(std::memory_order_relaxed) != State::kOpen) return 0;
  const std::size_t taken = rte_ring_mp_enqueue_burst(
      ring_.get(), reinterpret_cast<void* const*>(packets), count, nullptr);
  if (taken != count) missed_.fetch_add(count - taken, std::memory_order_relaxed);
  return taken;
}

std::size_t RxRing::receive(rte_mbuf** packets, std::size_t most) {
  return rte_ring_sc_dequeue_burst(ring_.get(), reinterpret_cast<void**>(packets), most, nullptr);
}

std::size_t RxRing::backlog() const { return rte_ring_count(ring_.get()); }

}  // namespace flowshift::embedded
