#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/ring.h"
#include "workers/sched/try_lock.h"

namespace flowshift {

// Lets any number of threads be a ring's one consumer, as in COREC (Faltelli et al.). A thread
// claims a run of slots with one compare-and-swap, and marks them in a bitmap when it is done.
// Whoever then gets the tail's lock gives back all that are done in a row. No thread ever waits for
// another, though one that stalls with a claim leaves the others only the rest of the lap.
template <typename T>
class Claims {
 public:
  static constexpr std::size_t kMost = 32;

  struct Claim {
    std::uint64_t first = 0;
    std::size_t count = 0;
  };

  // Nothing else may consume from the ring. No claim ends over `lead` slots past the oldest in use.
  explicit Claims(Ring<T>& ring, std::size_t lead = SIZE_MAX)
      : ring_(&ring),
        lead_(lead),
        completed_(std::max<std::size_t>(ring.capacity() / kWordBits, 1)),
        claimed_(ring.done()) {}

  std::size_t unclaimed() const { return claimable_from(claimed_.load(std::memory_order_acquire)); }

  // Empty if there is nothing, or another thread was quicker. Positions never repeat, so a thread
  // that slept through a lap cannot win with an old one.
  Claim claim(std::size_t most) {
    std::uint64_t first = claimed_.load(std::memory_order_acquire);
    const std::size_t count = std::min({claimable_from(first), most, kMost});
    if (count == 0 || !claimed_.compare_exchange_strong(first, first + count)) return {};
    return {.first = first, .count = count};
  }

  T& item(Claim claim, std::size_t index) { return ring_->slot(claim.first + index); }

  void complete(Claim claim) {
    const std::size_t head = std::min(claim.count, kWordBits - claim.first % kWordBits);
    word(claim.first) |= bits(claim.first, head);
    if (head != claim.count) word(claim.first + head) |= bits(0, claim.count - head);
    // Another thread may complete the next slot, and find the lock taken, just before its release.
    while (tail_lock_.try_take()) {
      const std::uint64_t tail = advance_tail();
      tail_lock_.release();
      if (completed_from(tail) == 0) return;
    }
  }

 private:
  static constexpr std::size_t kWordBits = 64;

  std::size_t claimable_from(std::uint64_t first) const {
    const std::size_t waiting = ring_->published() - first;
    if (lead_ == SIZE_MAX) return waiting;
    const std::uint64_t end = ring_->done() + lead_;
    return std::min(waiting, end - std::min(first, end));
  }

  static std::uint64_t bits(std::uint64_t position, std::size_t count) {
    return ~std::uint64_t{0} >> (kWordBits - count) << position % kWordBits;
  }
  std::atomic<std::uint64_t>& word(std::uint64_t position) {
    return completed_[position / kWordBits & (completed_.size() - 1)];
  }
  // Within one word.
  std::size_t completed_from(std::uint64_t position) {
    return std::countr_one(word(position).load() >> position % kWordBits);
  }

  std::uint64_t advance_tail() {
    std::uint64_t tail = ring_->done();
    for (std::size_t count = 0; (count = completed_from(tail)) != 0; tail += count) {
      word(tail) &= ~bits(tail, count);
      ring_->finish(count);
    }
    return tail;
  }

  Ring<T>* ring_;
  std::size_t lead_;
  std::vector<std::atomic<std::uint64_t>> completed_;
  alignas(kCacheLine) std::atomic<std::uint64_t> claimed_;
  alignas(kCacheLine) TryLock tail_lock_;
};

}  // namespace flowshift
