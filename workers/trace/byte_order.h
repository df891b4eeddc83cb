#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>

namespace flowshift {

// Reads an unaligned integer. The caller has checked that it lies within `bytes`.
template <std::unsigned_integral T>
T read_integer(std::span<const std::uint8_t> bytes, std::size_t offset, std::endian order) {
  T value;
  std::memcpy(&value, bytes.subspan(offset, sizeof(T)).data(), sizeof(T));
  if (order == std::endian::native) return value;
  if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
  if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
  if constexpr (sizeof(T) == 8) return __builtin_bswap64(value);
}

// Writes an unaligned integer. The caller has checked that it lies within `bytes`.
template <std::unsigned_integral T>
void write_integer(std::span<std::uint8_t> bytes, std::size_t offset, T value, std::endian order) {
  const auto native = std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(value);
  const T ordered = read_integer<T>(native, 0, order);
  std::memcpy(bytes.subspan(offset, sizeof(T)).data(), &ordered, sizeof(T));
}

}  // namespace flowshift
