#pragma once

#include <cstdint>

#include "workers/tools/trace/distribution.h"
#include "workers/tools/trace/flow_census.h"
#include "workers/tools/trace/rates.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {

struct TraceSummary {
  std::uint64_t packets = 0;
  std::uint64_t wire_bytes = 0;
  std::uint64_t captured_bytes = 0;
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

  Distribution frame_sizes;  // On the wire.
  VolumeSeries series;
  Peak<kSecond> packets_in_a_second;
  Peak<kSecond> bytes_in_a_second;
  Peak<kMillisecond> packets_in_a_millisecond;
  Peak<kMillisecond> bytes_in_a_millisecond;

  FlowCensus<Be32> ipv4_flows;
  FlowCensus<Ipv6Address> ipv6_flows;
  Peak<kSecond> new_flows_in_a_second;
  Peak<kSecond> flows_in_a_second;
  std::uint64_t flow_seconds = 0;  // For each flow, the seconds in which it has a packet.

  std::uint64_t flows() const { return ipv4_flows.flows().size() + ipv6_flows.flows().size(); }

  void for_each_flow(auto visit) const {
    for (const auto& flow : ipv4_flows.flows()) visit(flow);
    for (const auto& flow : ipv6_flows.flows()) visit(flow);
  }
};

// Reads a trace to its end, and classifies its packets with the engine's own parser.
TraceSummary summarise(TraceSequence& trace);

}  // namespace flowshift
