#include "workers/agent/check.h"

#include <stdexcept>

#include "workers/agent/requests.h"
#include "workers/base/text.h"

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

void check_config(std::istream& in, std::ostream& out) {
  v1::Config message;
  if (!message.ParseFromIstream(&in)) throw std::runtime_error("the input is not a Config message");
  v1::ConfigProblems reply;
  std::vector<ConfigProblem> problems;
  collect_problems(problems, [&] {
    const ChainSet chains(config_from(message));
    copy(chains.warnings(), *reply.mutable_warnings());
    for (std::size_t i = 0; i < chains.size(); ++i) {
      if (chains[i].is_fused()) reply.add_fused_chains(chains[i].name());
    }
  });
  copy(problems, *reply.mutable_problems());
  reply.SerializeToOstream(&out);
}

}  // namespace flowshift
