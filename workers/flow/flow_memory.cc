#include "workers/flow/flow_memory.h"

#include <cstring>
#include <utility>

namespace flowshift {

FlowMemory::FlowMemory(std::size_t max_flows, std::size_t flow_size, std::size_t index_bytes,
                       bool has_actions, std::size_t reserved)
    : first_reserved_(max_flows - reserved),
      reserved_(reserved),
      action_size_(has_actions ? sizeof(CachedAction) : 0),
      actions_(max_flows * sizeof(CachedAction), Reservation::Pages::kHugeIfAvailable),
      array_(std::make_shared<EntryArray>(max_flows, flow_size)),
      entries_(entries_in(*array_)),
      annexes_(max_flows * sizeof(FlowAnnex), Reservation::Pages::kHugeIfAvailable),
      marks_(max_flows * sizeof(FlowMarks), Reservation::Pages::kHugeIfAvailable),
      index_(index_bytes, Reservation::Pages::kHugeIfAvailable),
      numbers_(first_reserved_),
      reserve_(reserved) {}

std::shared_ptr<EntryArray> FlowMemory::array_for(std::size_t flow_size) const {
  if (flow_size <= entries_.size) return array_;
  auto larger = std::make_shared<EntryArray>(first_reserved_ + reserved_, flow_size);
  larger->bytes.populate(ever_used() * flow_size + kAhead);
  return larger;
}

void FlowMemory::switch_to(std::shared_ptr<EntryArray> array, bool has_actions) {
  if (has_actions) action_size_ = sizeof(CachedAction);
  if (array == array_) return;
  former_ = array_.get();
  array_ = std::move(array);
  entries_ = entries_in(*array_);
}

// Entries only ever grow, so no earlier move has left this size in the marks.
void FlowMemory::copy_if_left_in(const EntryArray& former, std::uint32_t number) const {
  if (std::exchange(marks(number).entry_size, entries_.size) == entries_.size) return;
  std::memcpy(flow(number).at(0), entries_in(former)[number].at(0), former.entry_size);
}

void FlowMemory::prepare_for_growth() {
  array_->bytes.populate(ever_used() * entries_.size + kAhead);
  annexes_.populate((ever_used() + kAhead / entries_.size) * sizeof(FlowAnnex));
  actions_.populate((ever_used() + kAhead / entries_.size) * action_size_);
  numbers_.prepare_returns();
  reserve_.prepare_returns();
  index_.populate(index_used_.load(std::memory_order_relaxed) + kAhead);
}

void FlowMemory::prepare_marks() {
  constexpr std::size_t kFlowsAhead = 65'536;
  marks_.populate((ever_used() + kFlowsAhead) * sizeof(FlowMarks));
}

void FlowMemory::prepare_actions() { actions_.populate(ever_used() * sizeof(CachedAction)); }

void FlowMemory::prepare_to_replace(const FlowMemory& other) {
  array_->bytes.populate(other.ever_used() * entries_.size);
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
