#include "modules/firewall/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "modules/firewall/unreachable_rules.h"

namespace flowshift::firewall {
namespace {

constexpr std::size_t kMaxRules = 100'000;
constexpr std::size_t kFewTerms = 10;
constexpr std::size_t kMaxSquaredTerms = 500'000;
constexpr std::size_t kMaxName = 64;
constexpr std::size_t kTieWorthAWarning = 200;
constexpr std::array<std::string_view, 3> kRuleKeys{"allow", "deny", "name"};

Argument filter_of(const Argument& rule) {
  rule.allow_only(kRuleKeys);
  const bool allows = rule.optional("allow").has_value();
  if (allows == rule.optional("deny").has_value()) rule.refuse("needs either 'allow' or 'deny'");
  Argument filter = rule.required(allows ? "allow" : "deny");
  if (filter.text().find_first_not_of(" \t\r\n") == std::string::npos) {
    filter.refuse("needs a filter; 'ip or ip6' matches everything");
  }
  return filter;
}

std::string counter_name(const Argument& rule, std::size_t position) {
  const auto given = rule.optional("name");
  if (!given) return fmt::format("rule_{}", position);
  std::string name = given->text();
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (name.empty() || name.size() > kMaxName || std::ranges::any_of(name, is_control)) {
    given->refuse(fmt::format("must be one line of 1 to {} bytes", kMaxName));
  }
  return name;
}

// libpcap would ask the kernel for the direction, so each word becomes a test that is always true
// or always false. It is one that libpcap does not fold, and that the classifier's tree can read.
std::string for_direction(std::string_view filter, bool is_inbound) {
  constexpr std::string_view kBetweenWords = " \t\r\n()!&|";
  std::string result;
  while (!filter.empty()) {
    const std::string_view word =
        filter.substr(0, std::max<std::size_t>(filter.find_first_of(kBetweenWords), 1));
    filter.remove_prefix(word.size());
    if (word != "inbound" && word != "outbound") {
      result += word;
    } else {
      result += (word == "inbound") == is_inbound ? "(ether[12:2] >= 1)" : "(ether[12:2] < 1)";
    }
  }
  return result;
}

FilterProgram compile_rule(const Argument& filter, bool is_inbound) try {
  return {for_direction(filter.text(), is_inbound), filter.path()};
} catch (const ConfigError& error) {
  // The message should quote what the operator wrote.
  std::string cause = error.problems().front().cause;
  const std::string compiled = for_direction(filter.text(), is_inbound);
  if (const std::size_t at = cause.find(compiled); at != std::string::npos) {
    cause.replace(at, compiled.size(), filter.text());
  }
  filter.refuse(cause);
}

// Near enough: it misses an operator without spaces around it.
std::size_t terms_in(const std::string& filter) {
  std::istringstream words(filter);
  std::size_t terms = 1;
  for (std::string word; words >> word;) {
    if (word == "or" || word == "and" || word == "||" || word == "&&") ++terms;
  }
  return terms;
}

// libpcap's time grows with the square of a filter's terms: up to a second for 170.
void check_size(const Argument& list) {
  const std::vector<Argument> items = list.list();
  if (items.size() > kMaxRules) list.refuse(fmt::format("takes at most {} rules", kMaxRules));
  std::size_t squared_terms = 0;
  for (const Argument& item : items) {
    const std::size_t terms = terms_in(filter_of(item).text());
    if (terms > kFewTerms) squared_terms += terms * terms;
    if (squared_terms > kMaxSquaredTerms) {
      item.refuse(
          "the long filters up to here would take too long to compile; write a rule for "
          "each address or port");
    }
  }
}

}  // namespace

Rules::Rules(Setup& setup) {
  const auto list = setup.arguments().optional("rules");
  const std::vector<Argument> items = list ? list->list() : std::vector<Argument>();
  if (list) check_size(*list);

  std::vector<FilterProgram> filters;
  std::vector<FilterProgram> inbound_filters;
  std::set<std::string> names{"default", "nat_filtering"};
  for (const Argument& item : items) {
    const Argument filter = filter_of(item);
    const bool names_direction = for_direction(filter.text(), false) != filter.text();
    if (names_direction) setup.require_sides(filter);
    filters.push_back(compile_rule(filter, false));
    inbound_filters.push_back(names_direction ? compile_rule(filter, true) : filters.back());
    const std::string name = counter_name(item, filters.size());
    if (!names.insert(name).second) item.refuse(fmt::format("the name '{}' is taken", name));
    rules_.push_back({.allows = item.optional("allow").has_value(),
                      .names_direction = names_direction,
                      .counter = setup.sparse_counter(name)});
  }
  const auto fallback = setup.arguments().optional("default");
  rules_.push_back({.allows = fallback && fallback->choice({"deny", "allow"}) == 1,
                    .counter = setup.counter("default")});
  if (!fallback && std::ranges::none_of(rules_, &Rule::allows)) {
    setup.warn(setup.arguments(), "denies everything: no rule allows, and 'default' is deny");
  }

  classifiers_.emplace_back(std::move(filters));
  if (std::ranges::any_of(rules_, &Rule::names_direction)) {
    classifiers_.emplace_back(std::move(inbound_filters));
  }
  if (list) check_index(setup, *list);
}

void Rules::check_index(Setup& setup, const Argument& list) const {
  const std::size_t tie =
      std::max(classifiers_.front().largest_tie(), classifiers_.back().largest_tie());
  const std::vector<Argument> items = list.list();
  for (std::size_t rule = 0; rule < items.size(); ++rule) {
    // Among such rules the search would take quadratic time.
    check_reach(setup, items[rule], rule, tie < kTieWorthAWarning);
  }
  if (tie >= kTieWorthAWarning) {
    setup.warn(list, fmt::format("{} rules differ in no address, port or other plain field, so a "
                                 "new flow may be tried against each of them",
                                 tie));
  }
}

void Rules::check_reach(Setup& setup, const Argument& item, std::size_t rule,
                        bool seeks_shadows) const {
  std::optional<std::size_t> last_shadow;
  for (const Classifier& classifier : classifiers_) {
    if (std::ranges::binary_search(classifier.impossible(), rule)) continue;
    const auto shadow = seeks_shadows ? shadowing_filter(classifier, rule) : std::nullopt;
    if (!shadow) return;
    last_shadow = std::max(last_shadow, shadow);
  }
  if (last_shadow) {
    setup.warn(item, fmt::format("is never reached: the rules up to rules[{}] take all of its "
                                 "packets first",
                                 *last_shadow));
    return;
  }
  const std::string cause =
      "can never match: rules see only IP packets, without their tags. A chain's 'match' can "
      "choose by tag";
  // The operator would believe that something is blocked.
  if (!rules_[rule].allows) item.refuse(cause);
  setup.warn(item, cause);
}

}  // namespace flowshift::firewall
