#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>

#include "workers/base/reservation.h"

namespace flowshift {

// Advances `used` by `amount` unless that passes `limit`, and returns where it was.
inline std::optional<std::size_t> claim(std::atomic<std::size_t>& used, std::size_t amount,
                                        std::size_t limit) {
  std::size_t start = used.load(std::memory_order_relaxed);
  while (start + amount <= limit) {
    if (used.compare_exchange_weak(start, start + amount, std::memory_order_relaxed)) return start;
  }
  return std::nullopt;
}

// Lends the numbers below `capacity` to any thread, without a lock. A number's next holder sees all
// that the previous holder wrote before it gave the number back.
class NumberPool {
 public:
  explicit NumberPool(std::size_t capacity)
      : capacity_(capacity), links_(std::max<std::size_t>(capacity, 1) * sizeof(std::uint32_t)) {}

  // Used numbers go first, so that memory is touched only as it is needed.
  std::optional<std::uint32_t> take() {
    const std::optional<std::uint32_t> used = take_used();
    return used ? used : take_fresh();
  }

  // Fills `numbers` from the front, and returns how many it got. Fresh ones take one step for all.
  std::size_t take(std::span<std::uint32_t> numbers) {
    for (std::size_t count = 0; count < numbers.size(); ++count) {
      std::optional<std::uint32_t> number = take_used();
      if (const auto first =
              number ? std::nullopt : claim(ever_used_, numbers.size() - count, capacity_)) {
        const std::span rest = numbers.subspan(count);
        std::iota(rest.begin(), rest.end(), *first);
        break;
      }
      if (!number) number = take_fresh();
      if (!number) return count;
      numbers[count] = *number;
    }
    return numbers.size();
  }

  // Takes only a number that has been given back.
  std::optional<std::uint32_t> take_used() {
    FreeList list = free_.load(std::memory_order_acquire);
    while (list.top_plus_one != 0) {
      const std::uint32_t top = list.top_plus_one - 1;
      const FreeList rest{.top_plus_one = below(top).load(std::memory_order_relaxed),
                          .version = list.version + 1};
      if (free_.compare_exchange_weak(list, rest, std::memory_order_acquire)) return top;
    }
    return std::nullopt;
  }
  std::optional<std::uint32_t> take_fresh() { return claim(ever_used_, 1, capacity_); }

  void give_back(std::uint32_t number) {
    FreeList list = free_.load(std::memory_order_relaxed);
    do {
      below(number).store(list.top_plus_one, std::memory_order_relaxed);
    } while (!free_.compare_exchange_weak(list,
                                          {.top_plus_one = number + 1, .version = list.version},
                                          std::memory_order_release, std::memory_order_relaxed));
  }

  // See Reservation::populate().
  void prepare_returns() { links_.populate(ever_used() * sizeof(std::uint32_t)); }

  std::size_t ever_used() const { return ever_used_.load(std::memory_order_relaxed); }

 private:
  // The top of a stack. `version` changes with every pop, against ABA.
  struct alignas(8) FreeList {
    std::uint32_t top_plus_one;
    std::uint32_t version;
  };
  static_assert(std::atomic<FreeList>::is_always_lock_free);

  std::atomic_ref<std::uint32_t> below(std::uint32_t number) const {
    return std::atomic_ref(links_.data<std::uint32_t>()[number]);
  }

  std::size_t capacity_;
  Reservation links_;
  alignas(kCacheLine) std::atomic<FreeList> free_;
  std::atomic<std::size_t> ever_used_{0};
};

}  // namespace flowshift
