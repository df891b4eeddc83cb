#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "workers/live/router/neighbour.h"

namespace flowshift {

// Neighbours' Ethernet addresses, for one writer at a time and any number of readers. A slot's
// generation changes with its neighbour, so a reader cannot pair one neighbour with another's
// address.
class NeighbourTable {
 public:
  static constexpr std::size_t kSets = 2048;
  static constexpr std::size_t kWays = 8;
  static constexpr std::size_t kSlots = kSets * kWays;

  static std::size_t set_of(const Neighbour& neighbour) {
    const std::uint64_t name =
        (neighbour.address.high.raw() + neighbour.link.number()) ^ neighbour.address.low.value();
    return (name ^ name >> 32U) * 0x9e3779b97f4a7c15 >> (64U - std::countr_zero(kSets));
  }
  // Where a neighbour may be.
  static auto slots_for(const Neighbour& neighbour) {
    const std::size_t first = set_of(neighbour) * kWays;
    return std::views::iota(first, first + kWays);
  }

  // For readers. If it finds the neighbour, it marks it as being in use.
  bool use(const Neighbour& neighbour, MacAddress& mac) {
    for (const std::size_t index : slots_for(neighbour)) {
      Slot& slot = slots_[index];
      const std::uint32_t generation = slot.generation.load(std::memory_order_acquire);
      if (slot.low.load(std::memory_order_acquire) != neighbour.address.low.raw() ||
          slot.high.load(std::memory_order_acquire) != neighbour.address.high.raw()) {
        continue;
      }
      const Binding binding = slot.binding.load(std::memory_order_acquire);
      if (binding.link != neighbour.link || generation % 2 == 0 ||
          slot.generation.load(std::memory_order_relaxed) != generation) {
        continue;
      }
      if (!slot.used.load(std::memory_order_relaxed)) slot.used.store(true);
      mac = binding.mac;
      return true;
    }
    return false;
  }

  // For the writer. Readers find the neighbour from publish() until withdraw().
  void publish(std::size_t index, const Neighbour& neighbour, const MacAddress& mac) {
    Slot& slot = slots_[index];
    slot.high.store(neighbour.address.high.raw(), std::memory_order_release);
    slot.low.store(neighbour.address.low.raw(), std::memory_order_release);
    slot.binding.store({.mac = mac, .link = neighbour.link}, std::memory_order_release);
    slot.generation |= 1U;
  }
  void withdraw(std::size_t index) {
    slots_[index].generation = (slots_[index].generation + 1) & ~1U;
    slots_[index].used = false;
  }
  // Since the last call.
  bool was_used(std::size_t index) { return slots_[index].used.exchange(false); }

 private:
  struct alignas(std::uint64_t) Binding {
    MacAddress mac;
    PortVlan link;
  };
  static_assert(std::atomic<Binding>::is_always_lock_free);

  struct alignas(32) Slot {
    std::atomic<std::uint64_t> high;
    std::atomic<std::uint64_t> low;
    std::atomic<Binding> binding;
    std::atomic<std::uint32_t> generation;  // Odd while the slot is in use.
    std::atomic<bool> used;
  };

  std::vector<Slot> slots_ = std::vector<Slot>(kSlots);
};

}  // namespace flowshift
