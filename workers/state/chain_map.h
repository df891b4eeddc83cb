#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workers/chain/chain_set.h"

namespace flowshift {

struct ChainShape {
  std::string name;
  std::vector<StateShape> functions;
};

std::vector<ChainShape> shapes_of(const ChainSet& chains);

// What follows each chain and function of a former configuration. Chains go by name. Within one,
// functions of the same type and arguments pair first, and then the rest of each type in order.
class ChainMap {
 public:
  struct NextChain {
    ChainId id;
    std::vector<std::optional<InheritedState>> inherited_states;  // One for each of its functions.
    // The former functions with state that have no successor of the same arguments and version.
    FunctionSet changed;
  };
  struct NextFunction {
    std::string name;
    bool has_same_arguments;
  };

  ChainMap(std::span<const ChainShape> former, const ChainSet& next);

  const std::vector<ChainShape>& former() const { return former_; }
  const std::optional<NextChain>& of_chain(std::size_t former) const { return chains_[former]; }
  // Notes which functions can take over all that their predecessors hold, and returns their names.
  std::vector<std::string> plan_take_overs(const ChainSet& former, const ChainSet& next);
  // Both names are "chain/function". Null if none follows it.
  const NextFunction* of_function(const std::string& former) const;
  // The number in the next counter registry of an entry of the former.
  std::optional<std::uint32_t> of_counter(const std::string& function,
                                          const std::string& name) const;

 private:
  std::vector<std::optional<InheritedState>> pair_up(const ChainShape& former,
                                                     const ChainShape& next);

  std::vector<ChainShape> former_;
  const CounterRegistry* counter_registry_;
  std::vector<std::optional<NextChain>> chains_;
  std::map<std::string, NextFunction> functions_;
};

}  // namespace flowshift
