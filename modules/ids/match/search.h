#pragma once

#include <bit>
#include <cstddef>
#include <cstring>

#include "modules/ids/budget.h"
#include "modules/ids/text.h"

namespace flowshift::ids {

// Where `needle` first is in `haystack`, or npos, which it also is if the budget runs out. It looks
// for the needle's first and last bytes at sixteen places at a time.
inline std::size_t search(Text haystack, Text needle, bool nocase, Budget& budget) {
  using Lanes [[gnu::vector_size(16)]] = std::uint8_t;
  constexpr std::size_t kLanes = sizeof(Lanes);
  if (needle.size() > haystack.size()) return Text::npos;
  const std::size_t places = haystack.size() - needle.size() + 1;
  const std::uint8_t fold = nocase ? 0x20 : 0;
  const auto folded = [&](char c) -> std::uint8_t { return static_cast<std::uint8_t>(c) | fold; };
  const std::uint8_t first = folded(needle.front());
  const std::uint8_t final = folded(needle.back());
  const auto load = [&](std::size_t at) {
    Lanes lanes;
    std::memcpy(&lanes, haystack.data() + at, kLanes);
    return lanes | fold;
  };
  const auto is_at = [&](std::size_t at) {
    const Text part(haystack.data() + at, needle.size());
    budget.spend(4 + needle.size() / (nocase ? 2 : 16));
    return nocase ? equals_nocase(part, needle) : part == needle;
  };

  std::size_t at = 0;
  const auto ending = [&](std::size_t result) {
    budget.spend(8 + at / kLanes);
    return result;
  };
  for (; at + kLanes <= places; at += kLanes) {
    const auto hits = (load(at) == first) & (load(at + needle.size() - 1) == final) & 1;
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(hits);
    if ((halves[0] | halves[1]) == 0) [[likely]]
      continue;
    for (std::size_t half = 0; half < 2; ++half) {
      for (std::uint64_t bits = halves[half]; bits != 0; bits &= bits - 1) {
        const std::size_t place = at + 8 * half + std::countr_zero(bits) / 8;
        if (is_at(place)) return ending(place);
      }
    }
    if (budget.is_spent()) return Text::npos;
  }
  for (; at < places; ++at) {
    if (folded(haystack[at]) == first && is_at(at)) return ending(at);
  }
  return ending(Text::npos);
}

}  // namespace flowshift::ids
