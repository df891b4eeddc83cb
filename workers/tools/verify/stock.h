#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "workers/tools/verify/packet.h"

namespace flowshift::verify {

// The packets of IN that no packet of OUT has claimed yet, counted by flow and content.
class Stock {
 public:
  Stock(const Packets& in, FlowId flows)
      : in_(&in), left_(in.size(), 1), slots_(kSlots * in.size(), kFreeSlot), indexed_(flows) {}

  bool ever_had(FlowId flow, Digest content) { return find(flow, content) != kFreeSlot; }

  std::uint32_t left(FlowId flow, Digest content) {
    const Position first = find(flow, content);
    return first == kFreeSlot ? 0 : left_[first];
  }

  // True for one packet of each content that the flow has left.
  bool stands_for_content(FlowId flow, Position at) {
    if (left_[at] > 0) index(flow);
    return left_[at] > 0;
  }

  // False if none is left. Most packets follow the one before, which saves the search.
  bool take(FlowId flow, Digest content) {
    const bool is_next = next_ >= in_->begin(flow) && next_ < in_->end(flow) &&
                         in_->contents[next_] == content && stands_for_content(flow, next_);
    const Position first = is_next ? next_ : find(flow, content);
    if (first == kFreeSlot || left_[first] == 0) return false;
    --left_[first];
    next_ = first + 1;
    return true;
  }

  void take_all(FlowId flow) { std::fill_n(left_.begin() + in_->begin(flow), in_->count(flow), 0); }

 private:
  static constexpr std::size_t kSlots = 2;  // For each packet.

  // The flow's first packet with that content.
  Position find(FlowId flow, Digest content) {
    if (in_->count(flow) == 0) return kFreeSlot;
    index(flow);
    return slot_of(flow, content);
  }

  // This waits until it is needed, because a flow that arrives intact is never searched.
  void index(FlowId flow) {
    if (indexed_[flow]) return;
    indexed_[flow] = true;
    for (Position at = in_->begin(flow); at < in_->end(flow); ++at) {
      Position& first = slot_of(flow, in_->contents[at]);
      if (first == kFreeSlot)
        first = at;
      else
        left_[first] += std::exchange(left_[at], 0);
    }
  }

  Position& slot_of(FlowId flow, Digest content) {
    return find_slot(
        std::span(slots_).subspan(kSlots * in_->begin(flow), kSlots * in_->count(flow)), content,
        [&](Position at) { return in_->contents[at] == content; });
  }

  const Packets* in_;
  std::vector<std::uint32_t> left_;  // By packet. Indexing adds equal packets to the first of them.
  std::vector<Position> slots_;      // A hash table for each flow.
  std::vector<bool> indexed_;        // By flow.
  Position next_ = 0;
};

}  // namespace flowshift::verify
