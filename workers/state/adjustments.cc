#include "workers/state/adjustments.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "workers/base/json.h"
#include "workers/state/chain_map.h"

namespace flowshift {
namespace {

// Returns the former functions whose successors have taken their changes over by themselves.
std::set<std::string> hand_over(const ChainSet& former, const ChainSet& next,
                                const ChainMap& chain_map) {
  std::set<std::string> inherited;
  for (std::size_t chain = 0; chain < former.size(); ++chain) {
    for (const std::string& name : former[chain].function_names()) {
      const ChainMap::NextFunction* successor = chain_map.of_function(name);
      if (successor != nullptr && next.function(successor->name).inherit(former.function(name)))
        inherited.insert(name);
    }
  }
  return inherited;
}

}  // namespace

void Adjustments::note(const std::string& function, const std::string& change_json) {
  // With its keys in order.
  Change change{.function = function, .json = json_text(parse_json_or_discard(change_json))};
  if (changes_.remove(change) == 0) bytes_ += change.json.size();
  changes_.push_back(std::move(change));
  while (changes_.size() > kMostChanges || bytes_ > kMostBytes) {
    partly_forgotten_.insert(changes_.front().function);
    bytes_ -= changes_.front().json.size();
    changes_.pop_front();
  }
}

Adjustments Adjustments::replay(const ChainSet& former, const ChainSet& next,
                                std::vector<ConfigProblem>& warnings) const {
  std::map<std::string, std::string> undone;
  for (const std::string& function : partly_forgotten_) {
    undone[function] = "there were too many, and the worker remembers only the latest";
  }
  const ChainMap chain_map(shapes_of(former), next);
  const std::set<std::string> inherited = hand_over(former, next, chain_map);
  for (const std::string& function : inherited) undone.erase(function);
  Adjustments made;
  for (const auto& [function, json] : changes_) {
    const ChainMap::NextFunction* successor = chain_map.of_function(function);
    if (successor != nullptr && inherited.contains(function)) {
      made.note(successor->name, json);
      continue;
    }
    if (successor == nullptr || !successor->has_same_arguments) {
      undone[function] = successor == nullptr ? "that function has been removed"
                                              : "that function has new arguments";
      continue;
    }
    try {
      next.adjust(successor->name, json);
      made.note(successor->name, json);
    } catch (const std::exception& refusal) {
      undone[function] = refusal.what();
    }
  }
  for (const auto& [function, cause] : undone) {
    warnings.push_back(
        {.path = ConfigPath() / "chains",
         .cause = fmt::format("this undoes adjustments to {}: {}", function, cause)});
  }
  return made;
}

}  // namespace flowshift
