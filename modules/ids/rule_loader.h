#pragma once

#include <memory>

#include "modules/ids/match/rule_set.h"
#include "workers/nf/setup.h"

namespace flowshift::ids {

// Reads the arguments `rules`, `vars` and `classification`, and warns of each rule that it leaves
// out. Rules that are in use already are not compiled again. Throws ConfigError.
std::shared_ptr<const RuleSet> load_rules(Setup& setup);

}  // namespace flowshift::ids
