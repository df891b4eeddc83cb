// Names and cells, as people type them.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "workers/nf/letter_case.h"

namespace flowshift::subscribers {

inline std::string_view trimmed(std::string_view text) {
  static constexpr std::array<std::string_view, 4> kBlanks{" ", "\t", "\u00a0", "\ufeff"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Equal for two spellings of a name.
inline std::string folded(std::string_view name) { return lower_case(trimmed(name)); }

}  // namespace flowshift::subscribers
