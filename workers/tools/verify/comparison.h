#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workers/tools/verify/capture.h"

namespace flowshift::verify {

// IN holds `matched + lost` packets, and OUT holds `matched + duplicated + unexpected`.
struct Counts {
  std::uint32_t matched = 0;
  std::uint32_t lost = 0;
  std::uint32_t duplicated = 0;
  std::uint32_t unexpected = 0;
  // These are among the matched.
  std::uint32_t reordered = 0;
  std::uint32_t remapped = 0;
  std::uint32_t ambiguous = 0;

  std::uint64_t faults() const {
    return std::uint64_t{lost} + duplicated + unexpected + reordered + remapped;
  }

  Counts& operator+=(const Counts& other);
};

// A packet's position in each capture.
struct Passage {
  Position in;
  Position out;
};

struct FlowResult {
  FlowId flow;
  FlowId left_as;  // The flow of its first matched packet in OUT, or else `flow`.
  Counts counts;
  std::uint32_t first_passage;
};

struct Comparison {
  Counts totals;
  std::vector<FlowResult> flows;  // Those of IN, and those of OUT that came from nowhere.
  std::vector<Passage> passages;  // Flow by flow, in the order of OUT.
  bool timestamps_kept = false;

  std::span<const Passage> passages_of(const FlowResult& flow) const {
    return std::span(passages).subspan(flow.first_passage, flow.counts.matched);
  }
};

// It may mix the packets' timestamps into their contents.
Comparison compare(Captures& captures);

}  // namespace flowshift::verify
