#include "workers/tools/trace/fit.h"

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>
#include <tuple>

#include "workers/tools/trace/frame_builder.h"

namespace flowshift {
namespace {

// Flows are alike if this many leading bits of their sizes agree, and of their durations.
constexpr unsigned kSizeBits = 5;
constexpr unsigned kDurationBits = 2;

// A longer trace is captures stitched together, and its clock says nothing of a link's load.
constexpr Nanos kLongestFittedLoad = kHour * 24 * 30;

std::uint64_t leading_bits(std::uint64_t number, unsigned bits) {
  const unsigned dropped = std::max<unsigned>(std::bit_width(number), bits) - bits;
  return number >> dropped << dropped;
}

FlowKind kind_of(std::uint8_t transport, bool has_syn) {
  if (transport == protocol::kTcp) return has_syn ? FlowKind::kTcp : FlowKind::kTcpMidstream;
  const bool is_icmp = transport == protocol::kIcmp || transport == protocol::kIcmpv6;
  return is_icmp ? FlowKind::kIcmp : FlowKind::kUdp;
}

std::vector<Cohort> fit_cohorts(const TraceSummary& summary) {
  std::map<std::tuple<FlowKind, std::uint64_t, Nanos>, Cohort> alike;
  summary.for_each_flow([&](const auto& flow) {
    const FlowKind kind = kind_of(flow.protocol, flow.has_syn);
    const Nanos duration = flow.counts.last_ns - flow.counts.first_ns;
    Cohort& cohort = alike[{kind, leading_bits(flow.counts.packets, kSizeBits),
                            leading_bits(duration, kDurationBits)}];
    cohort.kind = kind;
    ++cohort.flows;
    cohort.packets += flow.counts.packets;
    cohort.duration_s += static_cast<double>(duration) / kSecond;
  });
  std::vector<Cohort> cohorts;
  for (auto& [likeness, cohort] : alike) {
    cohort.duration_s /= static_cast<double>(cohort.flows);
    cohorts.push_back(cohort);
  }
  return cohorts;
}

std::vector<SizeRange> fit_sizes(const Distribution& sizes) {
  std::vector<SizeRange> ranges;
  for (const auto& [size, times] : sizes.counts()) {
    const auto bytes = static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(size, header_bytes(protocol::kUdp), FrameBuilder::kMaxBytes));
    ranges.push_back({.smallest = bytes, .largest = bytes, .weight = static_cast<double>(times)});
  }
  return ranges;
}

std::vector<LoadStep> fit_load(const TraceSummary& summary) {
  std::vector<LoadStep> steps;
  if (summary.duration_ns == 0 || summary.duration_ns > kLongestFittedLoad) return steps;
  Nanos start = 0;
  for (const Volume& volume : summary.series.volumes()) {
    const Nanos length = std::min(summary.series.interval(), summary.duration_ns - start);
    const Nanos duration = std::max({length, volume.packets, Nanos{1}});  // At most 1 Gpps.
    const double rate =
        static_cast<double>(volume.packets) * kSecond / static_cast<double>(duration);
    steps.push_back({.packets_per_second = rate, .duration_ns = duration});
    start += length;
  }
  return steps;
}

}  // namespace

TrafficModel fit_model(const TraceSummary& summary) {
  if (summary.flows() == 0) throw std::invalid_argument("--fit: the trace has no IP packets");
  return {
      .cohorts = fit_cohorts(summary),
      .sizes = fit_sizes(summary.frame_sizes),
      .load = fit_load(summary),
  };
}

}  // namespace flowshift
