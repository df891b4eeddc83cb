// What can be said of a trace's flows once all of them are counted.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workers/tools/trace/distribution.h"
#include "workers/tools/trace/summary.h"

namespace flowshift {

// In packets.
Distribution flow_sizes(const TraceSummary& summary);

// In whole microseconds, to three digits.
Distribution flow_durations(const TraceSummary& summary);

// For each interval of the summary's series. A flow is open from its first packet to its last.
struct FlowSeries {
  std::vector<std::uint64_t> begun;
  std::vector<std::uint64_t> open;
};

FlowSeries flow_series(const TraceSummary& summary);

struct NamedFlow {
  std::string source;
  std::string destination;
  Ports ports;
  std::uint8_t protocol;
  FlowCounts counts;
};

// Those with the most packets, heaviest first.
std::vector<NamedFlow> heaviest_flows(const TraceSummary& summary, std::uint64_t count);

}  // namespace flowshift
