// The addresses with which a receive ring would be filled, from 512 MiB of 2 KiB buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace flowshift {

// Of a TCP segment with timestamps, at an MTU of 1500.
constexpr std::size_t kRefillPayloadBytes = 1448;

struct Refills {
  using Addresses = std::vector<std::uintptr_t>;

  Addresses ordered;   // All that a new pool issues.
  Addresses shuffled;  // The same, as a free list has them after coming back at random.
  // Once a random half has come back: what a free list would issue, and what the pool does.
  Addresses half_from_list;
  Addresses half_from_pool;
};

// It takes address space, but no memory for the buffers.
Refills record_refills(std::uint64_t seed);

}  // namespace flowshift
