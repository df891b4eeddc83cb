// Two ways to take each of `count` items through three steps, so that what one step prefetches has
// come by the next. Each step meets the items in order.
#pragma once

#include <algorithm>
#include <cstddef>

namespace flowshift {

// The steps alternate, so that cache misses overlap with work.
inline void stagger(std::size_t count, auto first, auto second, auto third) {
  constexpr std::size_t kLead = 10;
  const std::size_t lead = std::min(kLead, count / 2);
  std::size_t i = 0;
  for (; i < lead; ++i) first(i);
  for (; i < 2 * lead; ++i) {
    first(i);
    second(i - lead);
  }
  for (; i < count; ++i) {
    first(i);
    second(i - lead);
    third(i - 2 * lead);
  }
  for (; i < count + lead; ++i) {
    second(i - lead);
    third(i - 2 * lead);
  }
  for (; i < count + 2 * lead; ++i) third(i - 2 * lead);
}

// A prefetch holds up the processor until its page is found. Short loops overlap those walks.
inline void stagger_in_groups(std::size_t count, auto first, auto second, auto third) {
  constexpr std::size_t kGroup = 16;
  const auto run = [count](std::size_t group, auto step) {
    for (std::size_t i = group * kGroup; i < std::min((group + 1) * kGroup, count); ++i) step(i);
  };
  for (std::size_t group = 0; group * kGroup < count + 2 * kGroup; ++group) {
    run(group, first);
    if (group >= 1) run(group - 1, second);
    if (group >= 2) run(group - 2, third);
  }
}

// Uses whichever of the two above was measured to be quicker for tables of `bytes` bytes. Below the
// first size, few accesses leave the cache. Beyond the second, most miss the TLB too.
inline void stagger_for(std::size_t bytes, std::size_t count, auto first, auto second, auto third) {
  constexpr std::size_t kCached = std::size_t{4} << 20U;
  constexpr std::size_t kBeyondTlb = std::size_t{512} << 20U;
  if (bytes < kCached || bytes > kBeyondTlb) {
    stagger_in_groups(count, first, second, third);
  } else {
    stagger(count, first, second, third);
  }
}

}  // namespace flowshift
