#include "workers/replay/flow_sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::size_t kFewestSlots = 64;

}  // namespace

FlowSizes::FlowSizes(std::uint32_t short_packets, std::size_t most_slots)
    : short_packets_(short_packets), most_slots_(most_slots), slots_(kFewestSlots) {
  if (short_packets > kMostShortPackets)
    throw TraceError(fmt::format("--priority-short: must be at most {}", kMostShortPackets));
}

void FlowSizes::count(std::uint64_t flow) {
  std::uint64_t& slot = slots_[find(flow)];
  if (slot != 0) {
    if (!is_long(slot)) ++slot;
    return;
  }
  slot = (flow & ~kCountMask) + 1;
  if (++flows_ > slots_.size() / 4 * 3) make_room();
}

void FlowSizes::finish() {
  forget_short_flows();
  rebuild(std::clamp(std::bit_ceil(2 * flows_), kFewestSlots, slots_.size()));
}

// The flow's slot, or the free one where it would go.
std::size_t FlowSizes::find(std::uint64_t flow) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t index = flow / (kCountMask + 1) & mask;
  while (slots_[index] != 0 && (slots_[index] ^ flow) > kCountMask) index = (index + 1) & mask;
  return index;
}

void FlowSizes::make_room() {
  if (slots_.size() < most_slots_) {
    rebuild(2 * slots_.size());
    return;
  }
  is_exact_ = false;
  forget_short_flows();
  if (flows_ > most_slots_ / 2) {
    throw TraceError(
        fmt::format("--priority-short: over {} flows are longer than this, which is too many to "
                    "count; name fewer captures",
                    most_slots_ / 2));
  }
}

// In place. From a free slot onwards, each flow that stays can only move towards its first choice.
void FlowSizes::forget_short_flows() {
  const std::size_t free = std::ranges::find(slots_, 0U) - slots_.begin();
  flows_ = 0;
  for (std::size_t step = 1; step < slots_.size(); ++step) {
    const std::uint64_t slot = std::exchange(slots_[(free + step) & (slots_.size() - 1)], 0);
    if (!is_long(slot)) continue;
    slots_[find(slot)] = slot;
    ++flows_;
  }
}

void FlowSizes::rebuild(std::size_t slots) {
  if (slots == slots_.size()) return;
  for (const std::uint64_t slot : std::exchange(slots_, std::vector<std::uint64_t>(slots))) {
    if (slot != 0) slots_[find(slot)] = slot;
  }
}

}  // namespace flowshift
