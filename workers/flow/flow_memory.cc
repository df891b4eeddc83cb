#include "workers/flow/flow_memory.h"

#include <cstring>

namespace flowshift {

FlowMemory::FlowMemory(std::size_t max_flows, std::size_t flow_size, std::size_t index_bytes,
                       bool has_actions, std::size_t reserved)
    : first_reserved_(max_flows - reserved),
      reserved_(reserved),
      flow_size_(flow_size),
      action_size_(has_actions ? sizeof(CachedAction) : 0),
      flows_(max_flows * flow_size, Reservation::Pages::kHugeIfAvailable),
      actions_(max_flows * action_size_, Reservation::Pages::kHugeIfAvailable),
      annexes_(max_flows * sizeof(FlowAnnex), Reservation::Pages::kHugeIfAvailable),
      marks_(max_flows * sizeof(FlowMarks), Reservation::Pages::kHugeIfAvailable),
      index_(index_bytes, Reservation::Pages::kHugeIfAvailable),
      numbers_(first_reserved_),
      reserve_(reserved) {}

void FlowMemory::prepare_for_growth() {
  constexpr std::size_t kAhead = std::size_t{8} << 20U;
  flows_.populate(ever_used() * flow_size_ + kAhead);
  annexes_.populate((ever_used() + kAhead / flow_size_) * sizeof(FlowAnnex));
  actions_.populate((ever_used() + kAhead / flow_size_) * action_size_);
  numbers_.prepare_returns();
  reserve_.prepare_returns();
  index_.populate(index_used_.load(std::memory_order_relaxed) + kAhead);
}

void FlowMemory::prepare_marks() {
  constexpr std::size_t kFlowsAhead = 65'536;
  marks_.populate((ever_used() + kFlowsAhead) * sizeof(FlowMarks));
}

void FlowMemory::prepare_to_replace(const FlowMemory& other) {
  flows_.populate(other.ever_used() * flow_size_);
  annexes_.populate(other.ever_used() * sizeof(FlowAnnex));
  actions_.populate(other.ever_used() * action_size_);
  index_.populate(other.index_used_.load(std::memory_order_relaxed));
}

std::optional<std::uint32_t> FlowMemory::take_flow() {
  const std::optional<std::uint32_t> number = numbers_.take();
  if (!number) return take_reserved();
  clear(*number);
  return number;
}

std::optional<std::uint32_t> FlowMemory::take_reserved() {
  const std::optional<std::uint32_t> offset = reserve_.take();
  if (!offset) return std::nullopt;
  clear(first_reserved_ + *offset);
  return first_reserved_ + *offset;
}

std::byte* FlowMemory::take_index(std::size_t bytes) {
  const auto start = claim(index_used_, round_up(bytes, kCacheLine), index_.size());
  return start ? index_.data() + *start : nullptr;
}

}  // namespace flowshift
