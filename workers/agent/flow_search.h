#pragma once

#include <optional>

#include "flowshift/v1/worker.pb.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// Asks each shard's owner in turn for the flows that match. One at a time may be under way.
class FlowSearch {
 public:
  // Throws std::invalid_argument.
  FlowSearch(const v1::ListFlowsRequest& request, v1::ListFlowsResponse& response);

  // Never waits. True once the response is complete.
  bool advance(SharedState& shared_state, const Placement& placement, Nanos now);

 private:
  void collect(SharedState& shared_state, Nanos now);

  FlowQuery query_;
  int limit_;
  v1::ListFlowsResponse* response_;
  std::optional<std::size_t> only_shard_;
  std::size_t shard_ = 0;
  bool has_asked_ = false;
};

}  // namespace flowshift
