#include "modules/ids/rules/values.h"

namespace flowshift::ids {
namespace {

// Whether a backslash at `i` makes the next character plain, in quoted text.
bool is_escape(std::string_view text, std::size_t i) {
  return text[i] == '\\' && text.substr(i + 1, 1).find_first_of("\";:\\") == 0;
}

std::string hex_bytes(std::string_view text) {
  std::string digits(text);
  std::erase(digits, ' ');
  if (digits.size() % 2 != 0 || std::ranges::count(digits, 16U, hex_value) != 0) {
    throw BadRule("{} is not pairs of hex digits", shown(text));
  }
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(hex_value(digits[i]) * 16 + hex_value(digits[i + 1]));
  }
  return bytes;
}

}  // namespace

std::string_view unquoted(std::string_view keyword, std::string_view value) {
  if (value.size() < 2 || !value.starts_with('"') || !value.ends_with('"')) {
    throw BadRule("{} must be in double quotes, with each ';' escaped: {}", keyword, shown(value));
  }
  return value.substr(1, value.size() - 2);
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_escape(text, i)) ++i;
    plain += text[i];
  }
  return plain;
}

std::string content_bytes(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '|') {
      const std::size_t end = text.find('|', i + 1);
      if (end == std::string_view::npos) throw BadRule("{} lacks a closing '|'", shown(text));
      bytes += hex_bytes(text.substr(i + 1, end - i - 1));
      i = end;
      continue;
    }
    if (text[i] == '"') throw BadRule("{} has a quote that is not escaped", shown(text));
    if (is_escape(text, i)) {
      ++i;
    } else if (text[i] == '\\') {
      throw BadRule("{} has an unknown escape; write a backslash as |5c|", shown(text));
    }
    bytes += text[i];
  }
  if (bytes.empty()) throw BadRule("a content is empty");
  return bytes;
}

std::int64_t integer(std::string_view what, std::string_view text, std::int64_t least,
                     std::int64_t most) {
  std::string_view digits = trimmed(text);
  consume(digits, "+");
  const int base = consume(digits, "0x") || consume(digits, "0X") ? 16 : 10;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end() || value < least || value > most) {
    throw BadRule("{} must be a number from {} to {}, not {}", what, least, most, shown(text));
  }
  return value;
}

Bounds read_bounds(std::string_view keyword, std::string_view text, std::uint32_t most) {
  const auto value = [&](std::string_view digits, std::uint32_t least, std::uint32_t highest) {
    return static_cast<std::uint32_t>(integer(keyword, digits, least, highest));
  };
  Bounds bounds{.is_negated = consume(text, "!")};
  const std::size_t mark = std::min(text.find("<>"), text.find('-', 1));
  if (mark != std::string_view::npos) {
    bounds.least = value(text.substr(0, mark), 0, most - 2) + 1;
    const std::uint32_t end = value(text.substr(mark + (text[mark] == '-' ? 1 : 2)), 0, most);
    if (end <= bounds.least) {
      throw BadRule("{} can never match {}, because a range excludes both of its ends", keyword,
                    shown(text));
    }
    bounds.most = end - 1;
  } else if (consume(text, "<=")) {
    bounds.most = value(text, 0, most);
  } else if (consume(text, ">=")) {
    bounds.least = value(text, 0, most);
  } else if (consume(text, "<")) {
    bounds.most = value(text, 1, most) - 1;
  } else if (consume(text, ">")) {
    bounds.least = value(text, 0, most - 1) + 1;
  } else {
    consume(text, "=");
    bounds.least = bounds.most = value(text, 0, most);
  }
  return bounds;
}

std::vector<Setting> settings_of(std::span<const std::string_view> parts) {
  std::vector<Setting> settings;
  for (std::string_view part : parts) {
    const std::string_view name = take(part, part.find_first_of(kBlanks));
    settings.push_back({.name = lower_case(name), .value = trimmed(part)});
  }
  return settings;
}

}  // namespace flowshift::ids
