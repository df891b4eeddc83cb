#include "workers/engine/flow_memory.h"

#include <cstring>

namespace flowshift {
namespace {

// Advances `used` by `amount` unless that passes `limit`, and returns where it was.
std::optional<std::size_t> claim(std::atomic<std::size_t>& used, std::size_t amount,
                                 std::size_t limit) {
  std::size_t start = used.load(std::memory_order_relaxed);
  while (start + amount <= limit) {
    if (used.compare_exchange_weak(start, start + amount, std::memory_order_relaxed)) return start;
  }
  return std::nullopt;
}

}  // namespace

FlowMemory::FlowMemory(std::size_t max_flows, std::size_t flow_size, std::size_t index_bytes)
    : max_flows_(max_flows),
      flow_size_(flow_size),
      flows_(max_flows * flow_size, Reservation::Pages::kHugeIfAvailable),
      links_(max_flows * sizeof(std::uint32_t)),
      index_(index_bytes, Reservation::Pages::kHugeIfAvailable) {
  static_assert(std::atomic<FreeList>::is_always_lock_free);
  // Clearing the first huge page can take milliseconds, which the first packet should not wait for.
  std::memset(flow(0).at(0), 0, flow_size_);
}

std::optional<std::uint32_t> FlowMemory::take_flow() {
  if (const auto reused = pop_free()) {
    std::memset(flow(*reused).at(0), 0, flow_size_);
    return reused;
  }
  return claim(flows_ever_used_, 1, max_flows_);
}

std::optional<std::uint32_t> FlowMemory::pop_free() {
  FreeList list = free_.load(std::memory_order_acquire);
  while (list.top_plus_one != 0) {
    const std::uint32_t top = list.top_plus_one - 1;
    const FreeList rest{.top_plus_one = below(top).load(std::memory_order_relaxed),
                        .version = list.version + 1};
    if (free_.compare_exchange_weak(list, rest, std::memory_order_acquire)) return top;
  }
  return std::nullopt;
}

void FlowMemory::give_back(std::uint32_t number) {
  FreeList list = free_.load(std::memory_order_relaxed);
  do {
    below(number).store(list.top_plus_one, std::memory_order_relaxed);
  } while (!free_.compare_exchange_weak(list, {.top_plus_one = number + 1, .version = list.version},
                                        std::memory_order_release, std::memory_order_relaxed));
}

std::byte* FlowMemory::take_index(std::size_t bytes) {
  const auto start = claim(index_used_, round_up(bytes, kCacheLine), index_.size());
  return start ? index_.data() + *start : nullptr;
}

std::size_t FlowMemory::bytes_in_use() const {
  return flows_ever_used_.load(std::memory_order_relaxed) * flow_size_ +
         index_used_.load(std::memory_order_relaxed);
}

}  // namespace flowshift
