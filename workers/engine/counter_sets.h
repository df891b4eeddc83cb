#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "workers/base/counter.h"
#include "workers/net/flow_key.h"
#include "workers/nf/delegation.h"

namespace flowshift {

// What one core has forwarded in one direction of the flows that have one CounterSet.
struct Tally {
  Counter packets;
  Counter bytes;
};

// Numbers the distinct sets, so that a cached action can name its own in a few bits. The fast path
// then adds to one Tally, however many functions count the packet, and readers share that out. Any
// core may add a set. None is ever removed.
class CounterSets {
 public:
  explicit CounterSets(std::size_t capacity) : slots_(capacity) {}

  std::size_t capacity() const { return slots_.size(); }

  // Nothing if there is no room. Two cores that add one set at once may get different numbers.
  std::optional<std::uint32_t> number_of(const CounterSet& set) {
    constexpr std::size_t kMostProbes = 64;
    const std::size_t first = mix(set[0].hash(), set[1].hash() | 1U);
    for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
      const auto number = static_cast<std::uint32_t>((first + probe) & (slots_.size() - 1));
      Slot& slot = slots_[number];
      State state = slot.state.load(std::memory_order_acquire);
      if (state == State::kFilled && slot.set == set) return number;
      if (state == State::kFree && slot.state.compare_exchange_strong(state, State::kClaimed)) {
        slot.set = set;
        slot.state.store(State::kFilled, std::memory_order_release);
        return number;
      }
    }
    return std::nullopt;
  }

  // Calls `visitor` with each set's number and the set.
  void for_each(auto visitor) const {
    for (std::size_t number = 0; number < slots_.size(); ++number) {
      const Slot& slot = slots_[number];
      if (slot.state.load(std::memory_order_acquire) == State::kFilled) visitor(number, slot.set);
    }
  }

 private:
  enum class State : std::uint8_t { kFree, kClaimed, kFilled };
  struct Slot {
    std::atomic<State> state{State::kFree};
    CounterSet set;
  };

  std::vector<Slot> slots_;  // Their number is a power of two.
};

}  // namespace flowshift
