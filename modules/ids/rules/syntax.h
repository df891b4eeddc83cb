// What the parts of the rule parser share.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "modules/ids/text.h"

namespace flowshift::ids {

// Why one rule cannot be used.
class BadRule : public std::invalid_argument {
 public:
  template <typename... Arguments>
  explicit BadRule(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::invalid_argument(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

constexpr std::string_view kBlanks = " \t\r";

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// The user's text for a message: in quotes, short, and safe to print.
inline std::string shown(std::string_view text) {
  constexpr std::size_t kLongest = 48;
  std::string start(text.substr(0, kLongest));
  std::ranges::replace_if(start, [](char c) { return c < ' ' || c > '~'; }, '?');
  return fmt::format("'{}{}'", start, text.size() > kLongest ? "..." : "");
}

// Removes `prefix` and the blanks after it, if it is there.
inline bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trimmed(text.substr(prefix.size()));
  return true;
}

// Splits at the separators that are not in square brackets, and trims the parts.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (text[i] == '[') ++depth;
    if (text[i] == ']') --depth;
    if (depth != 0 || separators.find(text[i]) == std::string_view::npos) continue;
    parts.push_back(trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
  if (depth != 0) throw BadRule("the brackets in {} do not match", shown(text));
  parts.push_back(trimmed(text.substr(start)));
  return parts;
}

inline std::uint32_t number(std::string_view what, std::string_view text, std::uint32_t least,
                            std::uint32_t most) {
  text = trimmed(text);
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < least || value > most) {
    throw BadRule("{} must be a number from {} to {}, not {}", what, least, most, shown(text));
  }
  return value;
}

}  // namespace flowshift::ids
