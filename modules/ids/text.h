// Rules and parsers see bytes as text, and letter case only in ASCII.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "workers/nf/letter_case.h"

namespace flowshift::ids {

using Bytes = std::span<const std::uint8_t>;
using Text = std::string_view;

inline Text as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes as_bytes(Text text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

constexpr std::uint8_t byte_at(Text text, std::size_t index) {
  return static_cast<std::uint8_t>(text[index]);
}

// These three take what there is, if that is less than `count`.
constexpr Text last(Text text, std::size_t count) {
  return text.substr(text.size() - std::min(count, text.size()));
}
constexpr Text after(Text text, std::size_t count) {
  return text.substr(std::min(count, text.size()));
}
constexpr Text take(Text& text, std::size_t count) {
  const Text first = text.substr(0, count);
  text.remove_prefix(first.size());
  return first;
}

constexpr std::uint64_t big_endian(Text bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<std::uint8_t>(byte);
  return value;
}

constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// 16 if it is no hexadecimal digit.
constexpr unsigned hex_value(char c) {
  if (is_digit(c)) return c - '0';
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : 16;
}

constexpr bool equals_nocase(Text a, Text b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}
constexpr bool starts_nocase(Text text, Text prefix) {
  return equals_nocase(text.substr(0, prefix.size()), prefix);
}

constexpr Text stripped(Text text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace flowshift::ids
