#include "workers/base/text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "workers/base/json.h"

namespace flowshift {

std::string valid_utf8(const std::string& text) { return parse_json(json_string(text)); }

std::string json_string(std::string_view text) {
  // The library sets up a serialiser for each string, which most need not pay for.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return '"' + std::string(text) + '"';
  return json_text(text);
}

}  // namespace flowshift
