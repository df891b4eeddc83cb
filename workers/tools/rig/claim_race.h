// Many threads on one ring, for the tests and the benchmark of Claims.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "workers/base/random.h"
#include "workers/sched/claims.h"

namespace flowshift {

struct ClaimRace {
  std::uint64_t delivered_once;
  std::uint64_t stalls;
};

// One producer sends `items` numbers to three claimants. The positions wrap halfway, and a
// hundred times one sleeps on its claim, for long enough that the others reach the end of the lap.
inline ClaimRace race_for_claims(std::uint64_t items, std::size_t slots) {
  constexpr std::uint64_t kClaimants = 3;
  Ring<std::uint64_t> ring(slots, 0 - items / 2);
  Claims claims(ring);
  std::vector<std::uint8_t> deliveries(items);  // Plain, so that a second one would be a race too.
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> stalls = 0;

  const auto consume = [&](std::uint64_t self) {
    Random random(self);
    while (taken.load(std::memory_order_relaxed) < items) {
      const auto claim = claims.claim(1 + random.below(Claims<std::uint64_t>::kMost));
      if (claim.count == 0) {
        std::this_thread::yield();
        continue;
      }
      if (claims.item(claim, claim.count - 1) % (items / 100) < claim.count) {
        stalls.fetch_add(1, std::memory_order_relaxed);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      for (std::size_t i = 0; i < claim.count; ++i) ++deliveries[claims.item(claim, i)];
      claims.complete(claim);
      taken.fetch_add(claim.count, std::memory_order_relaxed);
    }
  };
  {
    std::vector<std::jthread> claimants;
    claimants.reserve(kClaimants);
    for (std::uint64_t self = 0; self < kClaimants; ++self) claimants.emplace_back(consume, self);
    for (std::uint64_t item = 0; item < items; ++item) {
      while (!ring.try_send(item)) std::this_thread::yield();
    }
  }
  return {.delivered_once = static_cast<std::uint64_t>(std::ranges::count(deliveries, 1)),
          .stalls = stalls};
}

}  // namespace flowshift
