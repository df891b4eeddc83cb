// The RSS hash of NICs, under the key 0x6d5a repeated. That key's period is 16 bits, so the hash
// depends only on the XOR of the tuple's 16-bit words, and is the same in both directions.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "workers/net/flow_key.h"

namespace flowshift::toeplitz {

constexpr std::uint16_t kKeyWord = 0x6d5a;

// What bit `bit` of a 16-bit word, counted from the least significant, adds to the hash. The hash
// repeats after 16 bits as well, so this is its low half.
constexpr std::uint16_t term_of_bit(int bit) { return std::rotl(kKeyWord, 15 - bit); }

namespace detail {

constexpr auto table_from(int first_bit) {
  std::array<std::uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned bit = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1U) != 0) table[byte] ^= term_of_bit(first_bit + static_cast<int>(bit));
    }
  }
  return table;
}

inline constexpr auto kLowByte = table_from(0);
inline constexpr auto kHighByte = table_from(8);

}  // namespace detail

constexpr std::uint16_t hash(std::uint16_t word) {
  return detail::kLowByte[word & 0xffU] ^ detail::kHighByte[word >> 8U];
}

// For one tuple, or for a vector of them.
template <typename Words>
Words hash(const TupleLanes<Words>& tuple) {
  const auto hash_of = [](std::uint32_t word) {
    return hash(std::bit_cast<Be16>(static_cast<std::uint16_t>(word ^ word >> 16U)).value());
  };
  Words words = tuple.source ^ tuple.destination ^ tuple.ports;
  if constexpr (std::is_integral_v<Words>) {
    return hash_of(words);
  } else {
    for (std::size_t i = 0; i < sizeof(words) / sizeof(words[0]); ++i) words[i] = hash_of(words[i]);
    return words;
  }
}

template <typename Address>
std::uint16_t hash(const Tuple<Address>& tuple) {
  return hash(lanes_of(tuple));
}

}  // namespace flowshift::toeplitz
