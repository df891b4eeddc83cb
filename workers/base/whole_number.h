#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <system_error>

namespace flowshift {

// Nothing unless all of `text` is a decimal number that fits the type.
template <typename Number>
std::optional<Number> parse_whole_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace flowshift
