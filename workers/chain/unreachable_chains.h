#pragma once

#include <span>
#include <vector>

#include "workers/chain/chain.h"

namespace flowshift {

// Adds a warning for each chain that is sure to get no flow. It may miss some.
void warn_of_unreachable_chains(const Config& config, std::span<const Chain> chains,
                                std::vector<ConfigProblem>& warnings);

}  // namespace flowshift
