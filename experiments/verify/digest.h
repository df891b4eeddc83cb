#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

namespace flowshift::verify {

// Stands for bytes that would take too much memory to keep.
using Digest = std::uint64_t;
static_assert(sizeof(std::size_t) == sizeof(Digest), "std::hash must give 64 bits");

template <typename T, std::size_t Extent>
Digest digest_of(std::span<T, Extent> values) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

template <typename... Parts>
Digest combine(Parts... parts) {
  const std::array words{static_cast<std::uint64_t>(parts)...};
  return digest_of(std::span(words));
}

}  // namespace flowshift::verify
