#pragma once

#include <deque>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "workers/nf/setup.h"

namespace flowshift::firewall {

// The items of the argument `rules`, with the lines of each `file` in that item's place. A line is
// an action, any words such as `from=lan`, and a filter.
class RuleList {
 public:
  explicit RuleList(const Setup& setup);

  std::size_t size() const { return items_.size(); }

  // Calls `read` with a rule. An error about one from a file then names its line.
  void visit(std::size_t rule, const std::function<void(const Argument&)>& read) const;
  void warn(Setup& setup, std::size_t rule, const std::string& cause) const;
  // As "rules[3]" or "more.rules:7".
  const std::string& place_of(std::size_t rule) const { return items_[rule].place; }

 private:
  struct Item {
    Argument rule;
    std::string place;
    std::optional<Argument> file;
  };

  void add_file(const Setup& setup, const Argument& file);

  std::deque<nlohmann::json> lines_;
  std::vector<Item> items_;
};

}  // namespace flowshift::firewall
