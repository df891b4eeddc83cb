#include "workers/agent/check.h"

#include <optional>
#include <stdexcept>

#include "workers/agent/requests.h"
#include "workers/base/text.h"
#include "workers/flow/cached_action.h"

namespace flowshift {

namespace {

void copy(const std::vector<ConfigProblem>& problems,
          google::protobuf::RepeatedPtrField<v1::ConfigProblems::Problem>& messages) {
  for (const auto& [path, cause] : problems) {
    v1::ConfigProblems::Problem& message = *messages.Add();
    for (const std::string& part : path.parts()) message.add_path(part);
    message.set_cause(valid_utf8(cause));
  }
}

}  // namespace

void add_warnings(const std::vector<ConfigProblem>& warnings, v1::ConfigProblems& result) {
  copy(warnings, *result.mutable_warnings());
}

void check_chains(const std::function<const ChainSet&()>& build, v1::ConfigProblems& result) {
  std::vector<ConfigProblem> problems;
  collect_problems(problems, [&] {
    const ChainSet& chains = build();
    add_warnings(chains.warnings(), result);
    result.set_flow_bytes(chains.flow_size() +
                          (chains.has_cacheable_chain() ? sizeof(CachedAction) : 0));
    for (std::size_t i = 0; i < chains.size(); ++i) {
      if (chains[i].is_fused()) result.add_fused_chains(chains[i].name());
    }
  });
  copy(problems, *result.mutable_problems());
}

void check_config(std::istream& in, std::ostream& out) {
  v1::Config message;
  if (!message.ParseFromIstream(&in)) throw std::runtime_error("the input is not a Config message");
  v1::ConfigProblems result;
  std::optional<ChainSet> chains;
  check_chains([&]() -> const ChainSet& { return chains.emplace(config_from(message)); }, result);
  result.SerializeToOstream(&out);
}

}  // namespace flowshift
