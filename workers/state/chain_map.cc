#include "workers/state/chain_map.h"

#include <algorithm>
#include <string_view>

namespace flowshift {
namespace {

std::string_view type_of(const StateShape& function) {
  return std::string_view(function.name).substr(0, function.name.find('#'));
}

// For each of `next`, its index in `former`.
std::vector<std::optional<std::size_t>> predecessors(std::span<const StateShape> former,
                                                     std::span<const StateShape> next) {
  std::vector<std::optional<std::size_t>> found(next.size());
  FunctionSet paired;
  for (const bool needs_same_arguments : {true, false}) {
    for (std::size_t i = 0; i < next.size(); ++i) {
      for (std::size_t old = 0; old < former.size() && !found[i]; ++old) {
        if (paired[old] || type_of(former[old]) != type_of(next[i])) continue;
        if (needs_same_arguments && former[old].arguments != next[i].arguments) continue;
        found[i] = old;
        paired.set(old);
      }
    }
  }
  return found;
}

}  // namespace

std::vector<ChainShape> shapes_of(const ChainSet& chains) {
  std::vector<ChainShape> shapes;
  shapes.reserve(chains.size());
  for (std::size_t i = 0; i < chains.size(); ++i) {
    shapes.push_back({.name = chains[i].name(), .functions = chains[i].shapes()});
  }
  return shapes;
}

ChainMap::ChainMap(std::span<const ChainShape> former, const ChainSet& next)
    : former_(former.begin(), former.end()), counter_registry_(&next.counter_registry()) {
  const std::vector<ChainShape> shapes = shapes_of(next);
  for (const ChainShape& chain : former) {
    std::optional<NextChain>& successor = chains_.emplace_back();
    const auto namesake = std::ranges::find(shapes, chain.name, &ChainShape::name);
    if (namesake == shapes.end()) continue;
    successor = NextChain{.id = static_cast<ChainId>(namesake - shapes.begin()),
                          .inherited_states = pair_up(chain, *namesake)};
    for (std::size_t i = 0; i < chain.functions.size(); ++i) {
      successor->changed[i] = chain.functions[i].size != 0;
    }
    for (const std::optional<InheritedState>& inherited_state : successor->inherited_states) {
      if (inherited_state && inherited_state->has_same_arguments)
        successor->changed.reset(inherited_state->former_index);
    }
  }
}

std::vector<std::optional<InheritedState>> ChainMap::pair_up(const ChainShape& former,
                                                             const ChainShape& next) {
  const auto indices = predecessors(former.functions, next.functions);
  std::vector<std::optional<InheritedState>> inherited_states(indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::optional<std::size_t> index = indices[i];
    if (!index) continue;
    const StateShape& from = former.functions[*index];
    const StateShape& to = next.functions[i];
    const bool is_same = from.arguments == to.arguments;
    functions_[former.name + '/' + from.name] = {.name = next.name + '/' + to.name,
                                                 .has_same_arguments = is_same};
    if (from.version != to.version) continue;
    inherited_states[i] = InheritedState{.former_index = *index,
                                         .offset = from.offset,
                                         .size = from.size,
                                         .has_same_arguments = is_same};
  }
  return inherited_states;
}

std::vector<std::string> ChainMap::plan_take_overs(const ChainSet& former, const ChainSet& next) {
  std::vector<std::string> names;
  for (std::size_t old = 0; old < chains_.size(); ++old) {
    std::optional<NextChain>& successor = chains_[old];
    for (std::size_t i = 0; successor && i < successor->inherited_states.size(); ++i) {
      std::optional<InheritedState>& state = successor->inherited_states[i];
      if (!state || !state->has_same_arguments) continue;
      const Chain& chain = next[successor->id];
      state->is_taken_over = chain.steps()[i].function->can_take_over(
          *former[old].steps()[state->former_index].function);
      if (state->is_taken_over) names.push_back(chain.function_names()[i]);
    }
  }
  return names;
}

const ChainMap::NextFunction* ChainMap::of_function(const std::string& former) const {
  const auto found = functions_.find(former);
  return found == functions_.end() ? nullptr : &found->second;
}

std::optional<std::uint32_t> ChainMap::of_counter(const std::string& function,
                                                  const std::string& name) const {
  if (function.empty()) return counter_registry_->find(function, name);
  const NextFunction* next = of_function(function);
  return next == nullptr ? std::nullopt : counter_registry_->find(next->name, name);
}

}  // namespace flowshift
