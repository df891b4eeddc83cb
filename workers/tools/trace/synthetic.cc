#include "workers/tools/trace/synthetic.h"

#include <fmt/core.h>

#include <stdexcept>

namespace flowshift {
namespace {

// A trace must end before pcap's seconds do.
constexpr std::uint64_t kMaxDurationNs = (kTraceTicksPerSecond << 32U) - kSyntheticStartNs;

// The number of inside hosts is a prime, so any stride visits each once before it repeats.
constexpr std::uint32_t kFirstInsideHost = 0x0a000001;
constexpr std::uint64_t kInsideHosts = (1U << 24U) - 3;
constexpr std::uint64_t kHostStride = 10'368'889;

// Flows that share a host draw their source ports from different ranges.
constexpr std::uint64_t kFirstSourcePort = 1024;
constexpr std::uint64_t kPortsPerRange =
    (65536 - kFirstSourcePort) / (kMaxSyntheticFlows / kInsideHosts + 1);

// 11.0.0.0 to 99.255.255.255, where no block has a special purpose.
constexpr std::uint32_t kFirstOutsideHost = 11U << 24U;
constexpr std::uint32_t kOutsideHosts = (100U << 24U) - kFirstOutsideHost;

}  // namespace

std::uint64_t checked_packets(std::uint64_t packets, const Arrivals& arrivals) {
  if (packets / arrivals.packets_per_pass() >= kMaxDurationNs / arrivals.pass_ns())
    throw std::invalid_argument(
        fmt::format("--packets: at this load, {} packets would run past the year 2106, where "
                    "pcap's timestamps end",
                    packets));
  return packets;
}

std::uint32_t checked_flows(std::uint64_t flows) {
  if (flows == 0 || flows > kMaxSyntheticFlows)
    throw std::invalid_argument(
        fmt::format("--flows: {} is not between 1 and {}", flows, kMaxSyntheticFlows));
  return static_cast<std::uint32_t>(flows);
}

Tuple4 synthetic_tuple(std::uint64_t seed, std::uint32_t number, std::uint16_t service,
                       Random& random) {
  const std::uint32_t source =
      kFirstInsideHost + (seed % kInsideHosts + number * kHostStride) % kInsideHosts;
  const std::uint16_t source_port =
      kFirstSourcePort + number / kInsideHosts * kPortsPerRange + random.below(kPortsPerRange);
  const std::uint32_t destination = kFirstOutsideHost + random.below(kOutsideHosts);
  return {
      .source = Be32{source},
      .destination = Be32{destination},
      .ports = {.source = Be16{source_port}, .destination = Be16{service}},
  };
}

bool is_synthetic_inside(Be32 address) { return address.value() < kFirstOutsideHost; }

}  // namespace flowshift
