#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "modules/ids/rules/range_set.h"

namespace flowshift::ids {

// The text of a variable, by its name without the `$`. Those that it lacks take Suricata's default.
using Variables = std::function<std::optional<std::string>(const std::string& name)>;

// Reads the addresses or the ports of rule headers, such as `[$HOME_NET, !10.1.0.0/16]`.
class SetParser {
 public:
  enum class Kind : std::uint8_t { kAddresses, kPorts };

  SetParser(Kind kind, Variables variables);

  // Null for a set that holds everything. Throws BadRule.
  std::shared_ptr<const RangeSet> parse(std::string_view text);
  // Whether a text that has been parsed has a `!`, perhaps in a variable.
  bool has_negation(std::string_view text) { return lookup(text, 0).has_negation; }

 private:
  struct Known {
    std::shared_ptr<const RangeSet> set;
    bool has_negation;
  };

  // Each text is evaluated once, so variables that repeat each other cost nothing.
  const Known& lookup(std::string_view text, int depth);
  RangeSet evaluate(std::string_view text, int depth);
  RangeSet list(std::string_view items, int depth);
  RangeSet variable(const std::string& name, int depth);
  // Counts the work of copying the set.
  void charge_for(const RangeSet& set);

  Kind kind_;
  Range whole_;
  Variables variables_;
  std::map<std::string, Known, std::less<>> known_;
  std::size_t negations_ = 0;
  std::size_t ranges_copied_ = 0;
};

}  // namespace flowshift::ids
