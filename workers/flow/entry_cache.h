#pragma once

#include "workers/flow/flow_memory.h"

namespace flowshift {

// The free entries that one core has in hand during a batch. It takes them a few ahead, so that
// they are in the cache when they are needed, and it reuses those of refused flows. It keeps none
// between batches, so the flow limit stays exact.
class EntryCache {
 public:
  explicit EntryCache(FlowMemory& memory) : memory_(&memory) {}

  // The number of a zeroed entry, or kNoFlow at the flow limit.
  std::uint32_t take(bool may_use_reserve) {
    if (first_ == end_) refill();
    if (first_ == end_)
      return may_use_reserve ? memory_->take_reserved().value_or(kNoFlow) : kNoFlow;
    ++used_;
    memory_->clear(numbers_[first_]);
    return numbers_[first_++];
  }
  // For the one that was taken last.
  void put_back(std::uint32_t number) {
    if (memory_->is_reserved(number)) {
      memory_->give_back(number);
      return;
    }
    --used_;
    numbers_[--first_] = number;
  }

  void end_batch() {
    while (first_ != end_) memory_->give_back(numbers_[--end_]);
    used_ = 0;
  }

 private:
  // A batch that has opened many flows is likely to open as many more.
  [[gnu::noinline]] void refill() {
    const std::size_t wanted = std::clamp<std::size_t>(used_, 1, numbers_.size());
    first_ = 0;
    end_ = memory_->take_numbers(std::span(numbers_).first(wanted));
    for (std::size_t i = 0; i < end_; ++i) memory_->entries().prefetch(memory_->flow(numbers_[i]));
  }

  FlowMemory* memory_;
  std::array<std::uint32_t, 16> numbers_{};
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  std::size_t used_ = 0;  // In this batch.
};

}  // namespace flowshift
