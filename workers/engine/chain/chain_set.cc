#include "workers/engine/chain/chain_set.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "workers/engine/chain/plugins.h"

namespace flowshift {
namespace {

void refuse_state(const Chain& chain, const ConfigPath& path) {
  const std::vector<StateShape> shapes = chain.shapes();
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].size == 0) continue;
    throw ConfigError(path / "functions" / i,
                      "'" + shapes[i].name +
                          "' keeps state in each flow, but under `rx: {ordering: none}` several "
                          "threads run one flow at once; use per_flow");
  }
}

}  // namespace

ChainSet::ChainSet(const Config& config)
    : declared_{.steering = Steering(config.shards, config.toeplitz_shards),
                .shortest_timeout = config.flow_timeout,
                .files = FileClaims(config.other_files)} {
  check_limits(config);
  const FunctionRegistry functions = available_functions(config, declared_.files);
  std::vector<ConfigProblem> problems;
  for (std::size_t i = 0; i < config.chains.size(); ++i) {
    collect_problems(problems, [&] {
      const Chain& chain = chains_.emplace_back(config, i, functions, declared_);
      flow_size_ = std::max(flow_size_, chain.flow_size());
      if (config.scheduling.unordered) refuse_state(chain, ConfigPath() / "chains" / i);
    });
  }
  if (!config.priority_match.empty()) {
    collect_problems(problems, [&] {
      priority_.emplace(config.priority_match, ConfigPath() / "classes" / "priority" / "match");
    });
  }
  if (!problems.empty()) throw ConfigError(std::move(problems));
}

const Function& ChainSet::function(const std::string& name) const {
  std::vector<std::string> known;
  for (const Chain& chain : chains_) {
    if (const Function* function = chain.function(name)) return *function;
    std::ranges::move(chain.function_names(), std::back_inserter(known));
  }
  throw std::invalid_argument(
      unknown_name("function", name, std::vector<std::string_view>(known.begin(), known.end())));
}

std::optional<ChainId> ChainSet::chain_for(const Packet& packet) const {
  for (std::size_t i = 0; i < chains_.size(); ++i) {
    if (chains_[i].matches(packet)) return static_cast<ChainId>(i);
  }
  return std::nullopt;
}

}  // namespace flowshift
