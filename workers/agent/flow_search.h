#pragma once

#include <optional>

#include "flowshift/v1/worker.pb.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// Asks each shard's owner in turn for the flows that match. One at a time may be under way.
class FlowSearch {
 public:
  // Throws std::invalid_argument.
  FlowSearch(const v1::ListFlowsRequest& request, v1::ListFlowsResponse& response,
             FlowScan::Action action = FlowScan::Action::kCopy);

  // Never waits. True once the response is complete.
  bool advance(SharedState& shared_state, const Placement& placement, Nanos now);
  std::uint64_t ended() const { return ended_; }

 private:
  void collect(SharedState& shared_state, Nanos now);

  FlowQuery query_;
  FlowScan::Action action_;
  std::uint64_t ended_ = 0;
  int limit_;
  v1::ListFlowsResponse* response_;
  std::optional<std::size_t> only_shard_;
  std::size_t shard_ = 0;
  bool has_asked_ = false;
};

}  // namespace flowshift
