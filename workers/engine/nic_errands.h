#pragma once

#include <cstddef>

#include "workers/engine/fabric.h"
#include "workers/engine/owner.h"

namespace flowshift {

// For a core, between batches. Returns how many it has answered.
std::size_t answer_errands(Fabric& fabric, CoreId self, const Owner& owner);

// The same for one errand, in the name of `core`. The caller has the shard's table.
void run_errand(Fabric& fabric, CoreId core, NicErrand& errand);

}  // namespace flowshift
