#include "workers/agent/check.h"

#include <stdexcept>

#include "workers/agent/requests.h"

namespace flowshift {

void check_config(std::istream& in, std::ostream& out) {
  v1::Config message;
  if (!message.ParseFromIstream(&in)) throw std::runtime_error("the input is not a Config message");
  std::vector<ConfigProblem> problems;
  collect_problems(problems, [&] { const ChainSet chains(config_from(message)); });

  v1::ConfigProblems reply;
  for (const auto& [path, cause] : problems) {
    v1::ConfigProblems::Problem& problem = *reply.add_problems();
    for (const std::string& part : path.parts()) problem.add_path(part);
    problem.set_cause(cause);
  }
  reply.SerializeToOstream(&out);
}

}  // namespace flowshift
