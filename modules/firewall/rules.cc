#include "modules/firewall/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <ranges>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "modules/firewall/rule_list.h"
#include "modules/firewall/tuple_filters.h"
#include "modules/firewall/unreachable_rules.h"

namespace flowshift::firewall {
namespace {

constexpr std::size_t kFewTerms = 10;
constexpr std::size_t kMaxSquaredTerms = 500'000;
constexpr std::size_t kMaxName = 64;
constexpr std::size_t kTieWorthAWarning = 200;
constexpr auto kRuleKeys = std::to_array<std::string_view>(
    {"allow", "deny", "reject", "name", "from", "to", "source", "destination"});
constexpr std::size_t kActionCount = 3;

template <typename Test>
class VetoBy final : public Veto {
 public:
  explicit VetoBy(Test test) : test_(test) {}
  bool rules_out(std::size_t filter) const override { return test_(filter); }

 private:
  Test test_;
};

std::pair<Action, Argument> action_and_filter_of(const Argument& rule) {
  rule.allow_only(kRuleKeys);
  const std::span actions = std::span(kRuleKeys).first(kActionCount);
  const auto is_given = [&](std::string_view key) { return rule.optional(key).has_value(); };
  if (std::ranges::count_if(actions, is_given) != 1)
    rule.refuse("needs either 'allow', 'deny' or 'reject'");
  const auto key = std::ranges::find_if(actions, is_given);
  Argument filter = rule.required(*key);
  if (filter.text().find_first_not_of(" \t\r\n") == std::string::npos) {
    filter.refuse("needs a filter; 'any' matches everything");
  }
  return {static_cast<Action>(key - actions.begin()), filter};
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
  if (filter.text() == "any") return {"ip or ip6", filter.path()};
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
void check_size(const RuleList& list) {
  std::size_t squared_terms = 0;
  for (std::size_t rule = 0; rule < list.size(); ++rule) {
    list.visit(rule, [&](const Argument& item) {
      const std::size_t terms = terms_in(action_and_filter_of(item).second.text());
      if (terms > kFewTerms) squared_terms += terms * terms;
      if (squared_terms <= kMaxSquaredTerms) return;
      item.refuse(
          "the long filters up to here would take too long to compile; write a rule for "
          "each address or port, or put the addresses in a set");
    });
  }
}

bool is_in_any(const std::vector<const AddressSet*>& sets, const AnyAddress& address) {
  return std::ranges::any_of(sets, [&](const AddressSet* set) {
    return std::visit([&](const auto& each) { return set->contains(each); }, address);
  });
}

}  // namespace

Rules::Rules(Setup& setup, const Zones& zones) {
  if (const auto sets = setup.arguments().optional("sets")) {
    for (const auto& [name, list] : sets->entries()) sets_.try_emplace(name, setup, list);
  }
  const RuleList list(setup);
  check_size(list);
  Filters filters;
  std::set<std::string> taken{"default", "nat_filtering", "log_lost", "log_skipped"};
  for (std::size_t rule = 0; rule < list.size(); ++rule) {
    list.visit(rule, [&](const Argument& item) {
      const std::string& name = names_.emplace_back(counter_name(item, rule + 1));
      if (!taken.insert(name).second)
        item.refuse(fmt::format(
            "the name '{}' is taken by another rule, or by one of the firewall's own counters",
            name));
      add(setup, zones, item, filters);
    });
  }
  const auto fallback = setup.arguments().optional("default");
  rules_.push_back(
      {.action = fallback ? static_cast<Action>(fallback->choice({"allow", "deny", "reject"}))
                          : Action::kDeny,
       .counter = setup.counter(names_.emplace_back("default"))});
  if (!fallback && std::ranges::none_of(rules_, &Rule::allows)) {
    setup.warn(setup.arguments(), "denies everything: no rule allows, and 'default' is deny");
  }

  classifiers_.emplace_back(std::move(filters.front()));
  if (std::ranges::any_of(rules_, &Rule::names_direction)) {
    classifiers_.emplace_back(std::move(filters.back()));
  }
  check_index(setup, list);
}

void Rules::add(Setup& setup, const Zones& zones, const Argument& item, Filters& filters) {
  const auto [action, filter] = action_and_filter_of(item);
  const bool names_direction = for_direction(filter.text(), false) != filter.text();
  if (names_direction) setup.require_sides(filter);
  const FilterProgram& outbound = filters.front().emplace_back(compile_rule(filter, false));
  const FilterProgram& inbound =
      filters.back().emplace_back(names_direction ? compile_rule(filter, true) : outbound);

  Conditions& conditions = conditions_.emplace_back();
  if (const auto from = item.optional("from")) conditions.from = zones.named(*from);
  if (const auto to = item.optional("to")) conditions.to = zones.named(*to);
  conditions.allows = action == Action::kAllow;
  conditions.sources = sets_named(item, "source");
  conditions.destinations = sets_named(item, "destination");
  conditions.reads_only_tuple = reads_only_tuple(outbound) && reads_only_tuple(inbound);
  has_conditions_ = has_conditions_ || conditions.are_given();
  name_exits_ = name_exits_ || conditions.to;
  if (action == Action::kAllow && !conditions.reads_only_tuple) {
    loose_rules_.push_back(
        {.number = rules_.size(), .boxes = {tuple_boxes_of(outbound), tuple_boxes_of(inbound)}});
  }
  rules_.push_back({.action = action,
                    .names_direction = names_direction || conditions.from,
                    .counter = setup.sparse_counter(names_.back())});
}

std::vector<const AddressSet*> Rules::sets_named(const Argument& item, std::string_view key) const {
  std::vector<const AddressSet*> sets;
  const auto names = item.optional(key);
  if (!names) return sets;
  for (const Argument& name : names->list()) {
    const auto set = sets_.find(name.text());
    if (sets_.empty()) name.refuse("names a set, but the firewall has no 'sets'");
    if (set == sets_.end()) {
      const auto known = std::views::keys(sets_);
      name.refuse(unknown_name("set", name.text(),
                               std::vector<std::string_view>(known.begin(), known.end())));
    }
    sets.push_back(&set->second);
  }
  if (sets.empty()) names->refuse("needs at least one set");
  return sets;
}

// Where the exit is in doubt, a rule that denies holds, and one that allows does not.
bool Rules::Conditions::hold_for(const Origin& origin) const {
  return (!from || from->contains(origin.entry)) &&
         (!to || (allows ? to->surely_contains(origin.exits) : to->may_contain(origin.exits))) &&
         (sources.empty() || is_in_any(sources, origin.source)) &&
         (destinations.empty() || is_in_any(destinations, origin.destination));
}

const Rule& Rules::first_match(const PlainFrame& frame, const Origin& origin) const {
  const VetoBy veto([&](std::size_t rule) { return !conditions_[rule].hold_for(origin); });
  return rules_[classifier_for(origin).first_match(frame, has_conditions_ ? &veto : nullptr)];
}

const Rule& Rules::most_lenient_match(const PlainFrame& frame, const Origin& origin) const {
  const VetoBy veto([&](std::size_t rule) {
    return !conditions_[rule].reads_only_tuple || !conditions_[rule].hold_for(origin);
  });
  const std::size_t sure = classifier_for(origin).first_match(frame, &veto);
  const auto holds = [&](const filter_boxes::Box& box) {
    return std::ranges::all_of(
        box, [&](const auto& range) { return range.contains(range.field.of(frame.bytes())); });
  };
  for (const auto& [number, boxes] : loose_rules_) {
    if (number > sure || rules_[sure].allows()) break;
    if (conditions_[number].hold_for(origin) &&
        std::ranges::any_of(origin.is_inbound ? boxes.back() : boxes.front(), holds)) {
      return rules_[number];
    }
  }
  return rules_[sure];
}

void Rules::check_index(Setup& setup, const RuleList& list) const {
  const std::size_t tie =
      std::max(classifiers_.front().largest_tie(), classifiers_.back().largest_tie());
  for (std::size_t rule = 0; rule < list.size(); ++rule) {
    // Among such rules the search would take quadratic time.
    check_reach(setup, list, rule, tie < kTieWorthAWarning);
  }
  if (tie >= kTieWorthAWarning) {
    setup.warn(
        setup.arguments().required("rules"),
        fmt::format(
            "{} rules cannot be indexed, because no address, port or other header field tells them "
            "apart; each new flow may be checked against all of them, which is slow",
            tie));
  }
}

void Rules::check_reach(Setup& setup, const RuleList& list, std::size_t rule,
                        bool seeks_shadows) const {
  const VetoBy veto([&](std::size_t other) { return conditions_[other].are_given(); });
  std::optional<std::size_t> last_shadow;
  for (const Classifier& classifier : classifiers_) {
    if (std::ranges::binary_search(classifier.impossible(), rule)) continue;
    const auto shadow = seeks_shadows ? shadowing_filter(classifier, veto, rule) : std::nullopt;
    if (!shadow) return;
    last_shadow = std::max(last_shadow, shadow);
  }
  if (last_shadow) {
    list.warn(setup, rule,
              fmt::format("is never reached: the rules up to {} take all of its packets first",
                          list.place_of(*last_shadow)));
    return;
  }
  const std::string cause =
      "can never match: rules see only IP packets, with their VLAN tags removed; to select a VLAN, "
      "use the rule's 'from' or the chain's 'match'";
  // The operator would believe that something is blocked.
  if (!rules_[rule].allows()) list.visit(rule, [&](const Argument& item) { item.refuse(cause); });
  list.warn(setup, rule, cause);
}

}  // namespace flowshift::firewall
