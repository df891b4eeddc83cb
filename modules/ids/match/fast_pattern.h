// Chooses the one literal of a rule that the prefilter looks for.
#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <string>

#include "modules/ids/rules/rule.h"

namespace flowshift::ids {

struct Literal {
  static constexpr std::size_t kLongest = 32;
  // Literals that must end this early are looked for only there, however short they are.
  static constexpr std::uint32_t kNearStart = 64;
  static constexpr std::uint32_t kAnywhere = std::numeric_limits<std::uint32_t>::max();

  bool is_near_start() const { return latest_end <= kNearStart; }
  friend auto operator<=>(const Literal&, const Literal&) = default;

  std::string bytes;
  bool nocase;
  std::uint32_t earliest_end = 0;
  std::uint32_t latest_end = kAnywhere;
};

struct FastPattern {
  View view;
  Literal literal;
};

// Nothing if the rule can match without any particular literal.
std::optional<FastPattern> fast_pattern_of(const Rule& rule);

}  // namespace flowshift::ids
