#include "workers/state/adjustments.h"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "workers/base/json.h"
#include "workers/state/chain_map.h"

namespace flowshift {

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
    undone[function] = "only the latest are remembered";
  }
  const ChainMap chain_map(shapes_of(former), next);
  Adjustments made;
  for (const auto& [function, json] : changes_) {
    const ChainMap::NextFunction* successor = chain_map.of_function(function);
    if (successor == nullptr || !successor->has_same_arguments) {
      undone[function] = successor == nullptr ? "it is gone" : "it has new arguments";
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
