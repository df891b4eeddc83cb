#pragma once

#include <cstdint>
#include <optional>

#include "workers/net/fragment_tracker.h"
#include "workers/replay/flow_sizes.h"
#include "workers/replay/options.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {

// Chooses the flows of a trace that get priority: the short ones, a random share, or both.
class PriorityMarker {
 public:
  // Finding the short flows takes a pass over `traces`. Throws TraceError.
  PriorityMarker(const ReplayOptions& options, TraceSequence& traces);

  // `record` is as the trace has it. Each generation of fresh flows draws its own share.
  bool marks(const Record& record, std::uint64_t generation);

  bool is_exact() const { return !sizes_ || sizes_->is_exact(); }

 private:
  std::optional<std::uint64_t> flow_of(const Record& record);

  double share_;
  FlowHasher hasher_;
  FragmentTracker fragments_;
  std::optional<FlowSizes> sizes_;
};

}  // namespace flowshift
