#include "modules/firewall/rule_list.h"

#include <fmt/core.h>

#include <array>
#include <sstream>
#include <stdexcept>

#include "modules/read_file.h"

namespace flowshift::firewall {
namespace {

constexpr std::size_t kMaxRules = 100'000;
constexpr std::array<std::string_view, 3> kActions{"allow", "deny", "reject"};
constexpr std::array<std::string_view, 5> kKeys{"name", "from", "to", "source", "destination"};

nlohmann::json names_in(const std::string& text) {
  nlohmann::json names = nlohmann::json::array();
  std::istringstream list(text);
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

nlohmann::json rule_in(std::string_view line) {
  std::istringstream words{std::string(line)};
  std::string action;
  words >> action;
  if (action.ends_with(':')) action.pop_back();
  if (std::ranges::count(kActions, action) == 0)
    throw std::invalid_argument(unknown_name("action", action, kActions));

  nlohmann::json rule;
  std::string filter;
  for (std::string word; words >> word;) {
    const std::string key = word.substr(0, word.find('='));
    if (key == word || std::ranges::count(kKeys, key) == 0) {
      filter += (filter.empty() ? "" : " ") + word;
    } else if (const std::string value = word.substr(key.size() + 1); !rule.contains(key)) {
      rule[key] = key == "name" ? nlohmann::json(value) : names_in(value);
    } else {
      throw std::invalid_argument(fmt::format("'{}' is given twice", key));
    }
  }
  const bool has_condition = rule.size() > rule.count("name");
  rule[action] = filter.empty() && has_condition ? "any" : filter;
  return rule;
}

}  // namespace

RuleList::RuleList(const Setup& setup) {
  const auto list = setup.arguments().optional("rules");
  if (!list) return;
  std::size_t position = 0;
  for (const Argument& item : list->list()) {
    if (item.is_mapping() && item.optional("file")) {
      item.allow_only(std::array<std::string_view, 1>{"file"});
      add_file(setup, item.required("file"));
    } else {
      items_.push_back({.rule = item, .place = fmt::format("rules[{}]", position)});
    }
    ++position;
    if (size() > kMaxRules) list->refuse(fmt::format("takes at most {} rules", kMaxRules));
  }
}

void RuleList::add_file(const Setup& setup, const Argument& file) {
  const std::string name = file.text();
  read_lines(setup, file, [&](std::string_view line, std::size_t number) {
    if (size() == kMaxRules)
      throw std::invalid_argument(fmt::format("a firewall takes at most {} rules", kMaxRules));
    items_.push_back({.rule = Argument(lines_.emplace_back(rule_in(line)), {}),
                      .place = fmt::format("{}:{}", name, number),
                      .file = file});
  });
}

void RuleList::visit(std::size_t rule, const std::function<void(const Argument&)>& read) const {
  const Item& item = items_[rule];
  try {
    read(item.rule);
  } catch (const ConfigError& error) {
    if (!item.file) throw;
    item.file->refuse(fmt::format("{}: {}", item.place, error.problems().front().cause));
  }
}

void RuleList::warn(Setup& setup, std::size_t rule, const std::string& cause) const {
  const Item& item = items_[rule];
  setup.warn(item.file.value_or(item.rule), item.file ? item.place + ": " + cause : cause);
}

}  // namespace flowshift::firewall
