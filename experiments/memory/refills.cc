#include "experiments/memory/refills.h"

#include <utility>

#include "workers/base/random.h"
#include "workers/memory/arena_pool.h"

namespace flowshift {
namespace {

using Slots = std::vector<std::uint32_t>;

Slots take_all(ArenaPool& arena_pool) {
  Slots slots;
  while (const auto slot = arena_pool.take()) slots.push_back(*slot);
  return slots;
}

Refills::Addresses frames_of(const Slots& slots, const ArenaPool& arena_pool) {
  Refills::Addresses addresses;
  addresses.reserve(slots.size());
  for (const std::uint32_t slot : slots) {
    addresses.push_back(reinterpret_cast<std::uintptr_t>(arena_pool.frame(slot, 0)));
  }
  return addresses;
}

}  // namespace

Refills record_refills(std::uint64_t seed) {
  const Reservation space(512 * kMebibyte, Reservation::Pages::kHugeIfAvailable);
  ArenaPool arena_pool({space.data(), space.size()},
                       {.header_bytes = 0, .frame_bytes = 2048 - kCacheLine});
  Refills refills;

  Slots slots = take_all(arena_pool);
  refills.ordered = frames_of(slots, arena_pool);

  Random random(seed);
  for (std::size_t left = slots.size(); left > 1; --left) {
    std::swap(slots[left - 1], slots[random.below(left)]);
  }
  refills.shuffled = frames_of(slots, arena_pool);

  slots.resize(slots.size() / 2);
  refills.half_from_list = frames_of(slots, arena_pool);
  for (const std::uint32_t slot : slots) arena_pool.give_back(slot);
  refills.half_from_pool = frames_of(take_all(arena_pool), arena_pool);
  return refills;
}

}  // namespace flowshift
