// Maglev's consistent hashing (Eisenbud et al., NSDI 2016, section 3.4), with weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/net/address.h"
#include "workers/net/flow_key.h"

namespace flowshift::maglev {

// A prime, so that a walk with any stride visits every slot.
constexpr std::size_t kSlots = 65537;
constexpr std::uint16_t kNobody = 0xffff;

struct Candidate {
  std::uint64_t identity;
  std::uint32_t weight;
};

// For each slot, an index into `candidates`, whose order does not matter. Every slot is kNobody if
// no candidate has any weight.
std::vector<std::uint16_t> fill_table(std::span<const Candidate> candidates);

// These hashes take no seed, and must never change: workers, old and new, agree through them.
inline std::uint64_t stir(std::uint64_t hash, std::uint64_t value) {
  constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;
  constexpr std::uint64_t kOdd = 0xd6e8feb86659fd93;
  return mix(mix(hash ^ value ^ kOdd, kGolden), kOdd);
}
inline std::uint64_t hash_of(const Endpoint4& endpoint) {
  return stir(stir(0, endpoint.address.value()), endpoint.port.value());
}
inline std::uint64_t hash_of(const Endpoint6& endpoint) {
  const auto& [high, low] = endpoint.address;
  return stir(stir(stir(0, high.value()), low.value()), endpoint.port.value());
}

}  // namespace flowshift::maglev
