#pragma once

#include <cstdint>
#include <vector>

#include "workers/trace/load_profile.h"

namespace flowshift {

enum class FlowKind : std::uint8_t {
  kTcp,           // With its handshake and its close.
  kTcpMidstream,  // With neither.
  kUdp,
  kIcmp,
};

// Flows that are much alike.
struct Cohort {
  FlowKind kind;
  std::uint64_t flows;
  std::uint64_t packets;  // Of all of them together.
  double duration_s;      // Of each.
};

// Frames of `smallest` to `largest` bytes, each size as likely as another.
struct SizeRange {
  std::uint32_t smallest;
  std::uint32_t largest;
  double weight;
};

// What the backbone generator imitates.
struct TrafficModel {
  std::vector<Cohort> cohorts;
  std::vector<SizeRange> sizes;  // Smallest first.
  std::vector<LoadStep> load;    // May be empty, for the default.
};

std::uint64_t flows_in(const std::vector<Cohort>& cohorts);
std::uint64_t packets_in(const std::vector<Cohort>& cohorts);

// The built-in model. Flow sizes have a Pareto tail, and larger flows last longer.
// Both this and `resized` need 0 < flows <= packets, and give exactly those totals.
std::vector<Cohort> typical_cohorts(std::uint64_t flows, std::uint64_t packets);
std::vector<SizeRange> typical_sizes();

// The same mix of flows, with other totals. Flows of one packet stay so, unless all are.
std::vector<Cohort> resized(std::vector<Cohort> cohorts, std::uint64_t flows,
                            std::uint64_t packets);

}  // namespace flowshift
