#pragma once

#include <cstdint>

#include "workers/trace/trace_sequence.h"

namespace flowshift {

struct TraceSummary {
  std::uint64_t packets = 0;
  std::uint64_t wire_bytes = 0;
  std::uint64_t captured_bytes = 0;
  std::uint64_t flows = 0;
  std::uint64_t duration_ns = 0;  // As a replay on the trace's own clock would take.

  // Each packet is one of these.
  std::uint64_t ipv4 = 0;
  std::uint64_t ipv6 = 0;
  std::uint64_t non_ip = 0;
  std::uint64_t malformed = 0;

  // An IP packet is at most one of these.
  std::uint64_t tcp = 0;
  std::uint64_t udp = 0;
  std::uint64_t icmp = 0;  // With ICMPv6.
};

// Reads a trace to its end, and classifies its packets with the engine's own parser.
TraceSummary summarise(TraceSequence& trace);

}  // namespace flowshift
