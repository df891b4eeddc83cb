// What the generator's models have in common: their limits, their clock and their addresses.
#pragma once

#include <cstdint>

#include "workers/base/random.h"
#include "workers/net/flow_key.h"
#include "workers/trace/load_profile.h"
#include "workers/trace/record.h"

namespace flowshift {

// Traces start on 1 January 2024.
constexpr std::uint64_t kSyntheticStartNs = 1'704'067'200 * kTraceTicksPerSecond;
constexpr std::uint64_t kDefaultSyntheticPackets = 100'000;
constexpr std::uint64_t kMaxSyntheticFlows = 100'000'000;

// Each returns its count, or throws std::invalid_argument, naming the command-line option.
std::uint64_t checked_packets(std::uint64_t packets, const Arrivals& arrivals);
std::uint32_t checked_flows(std::uint64_t flows);

// From inside 10.0.0.0/8 to a public address. Under one seed, no two numbers share both source
// address and source port.
Tuple4 synthetic_tuple(std::uint64_t seed, std::uint32_t number, std::uint16_t service,
                       Random& random);

bool is_synthetic_inside(Be32 address);

}  // namespace flowshift
