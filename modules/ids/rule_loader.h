#pragma once

#include <memory>

#include "modules/ids/rule_set.h"
#include "workers/nf/setup.h"

namespace flowshift::ids {

// Reads the arguments `rules` and `vars`, and warns of each rule that it leaves out. Throws
// ConfigError.
std::shared_ptr<const RuleSet> load_rules(Setup& setup);

}  // namespace flowshift::ids
