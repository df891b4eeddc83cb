#pragma once

#include <cstddef>

#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/owner.h"

namespace flowshift {

// For a core, between batches. Returns how many it has answered.
std::size_t answer_nic_requests(SharedState& shared_state, CoreId self, const Owner& owner);

// The same for one request, in the name of `core`. The caller has the shard's table.
void run_nic_request(SharedState& shared_state, CoreId core, NicRequest& request);

}  // namespace flowshift
