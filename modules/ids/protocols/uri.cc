#include "modules/ids/protocols/uri.h"

#include <bit>
#include <optional>

namespace flowshift::ids {
namespace {

std::optional<unsigned> hex_number(Text text, std::size_t digits) {
  if (text.size() < digits) return std::nullopt;
  unsigned number = 0;
  for (const char digit : text.substr(0, digits)) {
    if (hex_value(digit) == 16) return std::nullopt;
    number = number * 16 + hex_value(digit);
  }
  return number;
}

// IIS takes the full-width forms for ASCII.
char nearest_byte(unsigned code_point) {
  if (code_point > 0xff00 && code_point < 0xff5f) code_point -= 0xfee0;
  return code_point < 0x100 ? static_cast<char>(code_point) : '?';
}

char take_decoded(Text& text, bool has_unicode_escapes) {
  const char c = take(text, 1)[0];
  if (c != '%') return c;
  if (const auto byte = hex_number(text, 2)) {
    take(text, 2);
    return static_cast<char>(*byte);
  }
  const bool is_unicode = has_unicode_escapes && starts_nocase(text, "u");
  if (const auto code_point = is_unicode ? hex_number(after(text, 1), 4) : std::nullopt) {
    take(text, 5);
    return nearest_byte(*code_point);
  }
  return c;
}

// Overlong UTF-8 counts too, since some servers take it.
char take_path_character(Text& path) {
  const char first = take_decoded(path, true);
  const unsigned length = std::countl_one(static_cast<std::uint8_t>(first));
  if (length == 0) return first;
  if (length == 1 || length > 4) return '?';
  unsigned code_point = static_cast<std::uint8_t>(first) & (0x7fU >> length);
  for (unsigned i = 1; i < length; ++i) {
    Text rest = path;
    const auto byte = static_cast<std::uint8_t>(rest.empty() ? 0 : take_decoded(rest, true));
    if (byte >> 6U != 2) return '?';
    code_point = code_point << 6U | (byte & 0x3fU);
    path = rest;
  }
  return nearest_byte(code_point);
}

// RFC 3986, section 5.2.4, while it writes.
void put_path(Text path, TextBuilder& out) {
  const std::size_t start = out.size();
  const auto remove_dots = [&] {
    const Text so_far = out.since(start);
    const std::size_t slash = so_far.rfind('/');
    const Text segment = so_far.substr(slash + 1);
    if (segment != "." && segment != "..") return;
    const bool goes_up = segment == ".." && slash != Text::npos && slash != 0;
    out.cut_to(start + (goes_up ? so_far.rfind('/', slash - 1) : slash) + 1);
  };
  while (!path.empty()) {
    const char c = take_path_character(path);
    if (c != '/' && c != '\\') {
      out.put(c);
      continue;
    }
    const std::size_t before = out.size();
    remove_dots();
    if (out.size() == before && !out.since(start).ends_with('/')) out.put('/');
  }
  remove_dots();
}

bool is_normal(Text uri) {
  char before = 0;
  for (const char c : uri) {
    const bool is_odd = c == '%' || c == '\\' || static_cast<std::uint8_t>(c) >= 0x80;
    if (is_odd || ((before == '/' || before == 0) && c == '.') || (before == '/' && c == '/')) {
      return false;
    }
    before = c;
  }
  return true;
}

}  // namespace

UriParts split_uri(Text target) {
  const std::size_t colon = target.starts_with('/') ? Text::npos : target.find_first_of(":/?#");
  if (colon == Text::npos || !after(target, colon).starts_with("://")) return {.rest = target};
  take(target, colon + 3);
  const Text authority = take(target, target.find_first_of("/?#"));
  return {.authority = authority.substr(authority.rfind('@') + 1), .rest = target};
}

Text normalised_uri(Text rest, TextBuilder& out) {
  if (is_normal(rest)) return rest;
  return out.build([&] {
    put_path(take(rest, rest.find_first_of("?#")), out);
    put_percent_decoded(rest, '+', out);
  });
}

void put_percent_decoded(Text text, char plus, TextBuilder& out) {
  while (!text.empty()) {
    const bool is_plus = text.front() == '+';
    const char c = take_decoded(text, false);
    out.put(is_plus ? plus : c);
  }
}

}  // namespace flowshift::ids
