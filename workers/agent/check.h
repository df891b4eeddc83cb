#pragma once

#include <functional>
#include <istream>
#include <ostream>
#include <vector>

#include "flowshift/v1/config.pb.h"
#include "workers/chain/chain_set.h"

namespace flowshift {

// Runs `build`, which returns the ChainSet that it made, and puts its problems, warnings
// and sizes into `result`.
void check_chains(const std::function<const ChainSet&()>& build, v1::ConfigProblems& result);

void add_warnings(const std::vector<ConfigProblem>& warnings, v1::ConfigProblems& result);

// Reads a serialised Config, tries it as Configure would, and writes a serialised ConfigProblems.
void check_config(std::istream& in, std::ostream& out);

}  // namespace flowshift
