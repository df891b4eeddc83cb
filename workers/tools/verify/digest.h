#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>

namespace flowshift::verify {

// Stands for bytes that would take too much memory to keep.
using Digest = std::uint64_t;
static_assert(sizeof(std::size_t) == sizeof(Digest), "std::hash must give 64 bits");

template <typename T, std::size_t Extent>
Digest digest_of(std::span<T, Extent> values) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

// Each part passes through SplitMix64, so that every bit of it affects every bit of the result.
template <typename... Parts>
Digest combine(Parts... parts) {
  Digest digest = 0;
  for (const std::uint64_t part : {static_cast<std::uint64_t>(parts)...}) {
    digest = (digest + 0x9e3779b97f4a7c15U) ^ part;
    digest = (digest ^ digest >> 30U) * 0xbf58476d1ce4e5b9U;
    digest = (digest ^ digest >> 27U) * 0x94d049bb133111ebU;
    digest ^= digest >> 31U;
  }
  return digest;
}

constexpr std::uint32_t kFreeSlot = std::numeric_limits<std::uint32_t>::max();

inline std::size_t home_slot(Digest key, std::size_t slots) {
  return static_cast<__uint128_t>(key) * slots >> 64U;
}

// Searches a hash table whose slots hold indexes into the caller's array. Returns the slot that
// `is_wanted` accepts, or else the free slot to put it in. The table must have a free slot.
template <typename IsWanted>
std::uint32_t& find_slot(std::span<std::uint32_t> slots, Digest key, IsWanted is_wanted) {
  std::size_t at = home_slot(key, slots.size());
  while (slots[at] != kFreeSlot && !is_wanted(slots[at])) {
    if (++at == slots.size()) at = 0;
  }
  return slots[at];
}

}  // namespace flowshift::verify
