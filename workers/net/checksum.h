// The Internet checksum (RFC 1071) and its incremental update (RFC 1624).
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include "workers/net/headers.h"

namespace flowshift {

// A ones' complement sum. Byte order does not matter to it, so it works on raw words.
class Checksum {
 public:
  Checksum& add(Be16 word) { return add_raw(word.raw()); }
  Checksum& add(Be32 word) { return add_raw(word.raw()); }

  // Only the last span added may have an odd length.
  Checksum& add(std::span<const std::uint8_t> bytes) {
    const std::size_t words = bytes.size() / sizeof(Be32);
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < words; ++i) {
      // Read as another type, a field that was just written could still have its old value.
      std::uint32_t word = 0;
      std::memcpy(&word, &bytes[i * sizeof(word)], sizeof(word));
      sum += word;
    }
    std::array<std::uint8_t, sizeof(Be32)> rest{};
    std::ranges::copy(bytes.subspan(words * sizeof(Be32)), rest.begin());
    sum_ += (sum >> 32U) + static_cast<std::uint32_t>(sum);
    return add(std::bit_cast<Be32>(rest));
  }

  template <typename T>
  Checksum& replace(BigEndian<T> before, BigEndian<T> after) {
    return add_raw(std::numeric_limits<T>::max() - before.raw()).add_raw(after.raw());
  }

  Checksum& replace(const Ipv6Address& before, const Ipv6Address& after) {
    const auto old_words = std::bit_cast<std::array<Be32, 4>>(before);
    const auto new_words = std::bit_cast<std::array<Be32, 4>>(after);
    for (std::size_t i = 0; i < old_words.size(); ++i) replace(old_words[i], new_words[i]);
    return *this;
  }

  // The value for a checksum field that covers what was added. The product's top word is the sum of
  // all four words with their carries, for any sum below 2^48.
  Be16 field() const {
    std::uint64_t every_word = 0x0001'0001'0001'0001;
    asm("" : "+r"(every_word));  // Or GCC would spend six instructions to avoid the product.
    return std::bit_cast<Be16>(static_cast<std::uint16_t>(~(sum_ * every_word) >> 48U));
  }

  // `before`, adjusted for the replacements. A wrong checksum stays wrong by as much.
  Be16 applied_to(Be16 before) const {
    return Checksum(*this).add_raw(0xffffU - before.raw()).field();
  }

 private:
  Checksum& add_raw(std::uint32_t word) {
    sum_ += word;
    return *this;
  }

  std::uint64_t sum_ = 0;
};

}  // namespace flowshift
