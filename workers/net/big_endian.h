#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

namespace flowshift {

// An integer in network byte order. It needs no alignment, so it can lie anywhere in a frame.
template <std::unsigned_integral T>
class [[gnu::packed]] BigEndian {
 public:
  BigEndian() = default;
  constexpr explicit BigEndian(T value) : raw_(swapped(value)) {}

  constexpr T value() const { return swapped(raw()); }
  // The bytes as they lie in memory: enough to compare, hash or checksum.
  constexpr T raw() const { return raw_; }

  friend constexpr bool operator==(BigEndian a, BigEndian b) { return a.raw() == b.raw(); }

 private:
  static constexpr T swapped(T value) {
    if constexpr (std::endian::native == std::endian::big) return value;
    if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
    if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
    return static_cast<T>(__builtin_bswap64(value));
  }

  T raw_;
};

using Be16 = BigEndian<std::uint16_t>;
using Be32 = BigEndian<std::uint32_t>;
using Be64 = BigEndian<std::uint64_t>;

}  // namespace flowshift
