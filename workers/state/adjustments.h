#pragma once

#include <cstddef>
#include <list>
#include <set>
#include <string>
#include <vector>

#include "workers/chain/chain_set.h"

namespace flowshift {

// The changes that running functions have taken, so that a rebuild need not undo them.
class Adjustments {
 public:
  struct Change {
    std::string function;
    std::string json;

    bool operator==(const Change&) const = default;
  };

  // Beyond either, the oldest are forgotten.
  static constexpr std::size_t kMostChanges = 1000;
  static constexpr std::size_t kMostBytes = 4U << 20U;

  // By "chain/function". Of equal changes, only the latest is kept.
  void note(const std::string& function, const std::string& change_json);

  // Makes them again, in order, in those of `next`'s functions whose arguments are as in `former`.
  // Returns the ones that it made, and warns of the others.
  Adjustments replay(const ChainSet& former, const ChainSet& next,
                     std::vector<ConfigProblem>& warnings) const;

  // Oldest first.
  const std::list<Change>& changes() const { return changes_; }

 private:
  std::list<Change> changes_;
  std::size_t bytes_ = 0;
  std::set<std::string> partly_forgotten_;
};

}  // namespace flowshift
