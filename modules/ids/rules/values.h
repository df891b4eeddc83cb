// The forms that options' values take. Each function throws BadRule.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "modules/ids/rules/checks.h"
#include "modules/ids/rules/syntax.h"

namespace flowshift::ids {

std::string_view unquoted(std::string_view keyword, std::string_view value);
std::string unescaped(std::string_view text);
// Text with escapes and `|hex|`.
std::string content_bytes(std::string_view text);

// Decimal, or hexadecimal after `0x`.
std::int64_t integer(std::string_view what, std::string_view text, std::int64_t least,
                     std::int64_t most);

// `5`, `<5`, `<=5`, `>5`, `>=5`, or `5<>9` and `5-9`, which leave both ends out. `!` negates.
Bounds read_bounds(std::string_view keyword, std::string_view text, std::uint32_t most);

// Such as `count 5`. The name is in lower case, and the value may be empty.
struct Setting {
  std::string name;
  std::string_view value;
};
std::vector<Setting> settings_of(std::span<const std::string_view> parts);

template <typename Value>
void set_once(std::optional<Value>& field, Value value, std::string_view what) {
  if (field && *field != value) throw BadRule("{} contradicts an earlier option", shown(what));
  field = value;
}

}  // namespace flowshift::ids
