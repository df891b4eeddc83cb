// The input is a file of IDS rules. Each becomes a rule or a problem on one of its lines, and
// each rule is then confirmed on that same text.

#include <algorithm>
#include <string_view>

#include "modules/ids/match/confirmer.h"
#include "modules/ids/match/fast_pattern.h"
#include "modules/ids/rules/rule_parser.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowshift;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::size_t lines =
      1 + std::ranges::count_if(text, [](char c) { return c == '\n' || c == '\r'; });
  ids::SharedNames shared;
  const ids::ParsedRules parsed = ids::parse_rules(text, {}, shared);
  test::require(parsed.rules.size() + parsed.problems.size() <= lines, "more rules than lines");
  for (const ids::Problem& problem : parsed.problems) {
    test::require(problem.line >= 1 && problem.line <= lines, "a problem is on no line");
    test::require(!problem.cause.empty(), "a problem has no cause");
  }
  static ids::Confirmer confirmer;
  for (const ids::Rule& rule : parsed.rules) {
    const auto pattern = ids::fast_pattern_of(rule);
    test::require(!pattern || !pattern->literal.bytes.empty(), "a fast pattern is empty");
    ids::Budget budget;
    for (const ids::Clause& clause : rule.clauses)
      confirmer.confirm(clause, {.text = text}, budget);
  }
  return 0;
}
