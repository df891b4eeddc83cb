#pragma once

#include <bit>

#include "workers/nf/packet.h"

namespace flowshift {

// A bit for each position in a batch.
using BurstMask = std::uint64_t;
static_assert(kBatch <= 64);

constexpr BurstMask bit_at(std::size_t position) { return BurstMask{1} << position; }
constexpr BurstMask first_bits(std::size_t count) {
  return count == 64 ? ~0ULL : bit_at(count) - 1;
}

template <typename Visitor>
void for_each_bit(BurstMask mask, Visitor visitor) {
  for (; mask != 0; mask &= mask - 1) visitor(static_cast<std::size_t>(std::countr_zero(mask)));
}

// The same for a mask that mostly has all of its first `count` bits, in which case a plain loop is
// faster.
template <typename Visitor>
void for_each_bit(BurstMask mask, std::size_t count, Visitor visitor) {
  if (mask != first_bits(count)) return for_each_bit(mask, visitor);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) visitor(i);
}

// The packets in `mask`. They are copied to `room` only if some are left out.
inline Batch select(Batch packets, BurstMask mask, std::span<Packet*, kBatch> room) {
  if (mask == first_bits(packets.size())) return packets;
  std::size_t count = 0;
  for_each_bit(mask, [&](std::size_t i) { room[count++] = packets[i]; });
  return room.first(count);
}

}  // namespace flowshift
