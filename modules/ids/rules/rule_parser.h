// A subset of Suricata's rule syntax; docs/functions/ids.md defines it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "modules/ids/rules/options.h"
#include "modules/ids/rules/rule.h"
#include "modules/ids/rules/set_parser.h"

namespace flowshift::ids {

constexpr std::size_t kMaxRules = 200'000;
constexpr std::size_t kMaxRuleLength = 65'536;

struct Problem {
  std::size_t line;  // Where the rule begins, from 1.
  std::string cause;
};

struct ParsedRules {
  std::vector<Rule> rules;
  std::vector<Problem> problems;
  // It stopped after kMaxRules, usable or not.
  bool has_too_many = false;
};

std::uint32_t fingerprint_of(std::string_view text, std::uint32_t earlier = 0);

// Each rule in `text` becomes either a Rule or a Problem. It takes any bytes.
ParsedRules parse_rules(std::string_view text, const Variables& variables, SharedNames& shared);

}  // namespace flowshift::ids
