#include "workers/tools/trace/traffic_model.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "workers/trace/portable_math.h"

namespace flowshift {
namespace {

constexpr double kParetoShape = 1.2;

// A cohort holds flows whose ranks differ by at most this part of the rank.
constexpr std::uint64_t kRankResolution = 32;

// A flow of n packets lasts one of these times n^0.6.
constexpr std::array kPacesS = {0.05, 0.01, 0.25};
constexpr double kDurationExponent = 0.6;

constexpr std::uint64_t kFlowsPerUdpFlow = 5;

double power(double base, double exponent) { return portable_exp(exponent * portable_log(base)); }

// Whole shares of `total`, in proportion to the weights. They add up exactly.
std::vector<std::uint64_t> apportion(std::uint64_t total, const std::vector<double>& weights) {
  const double whole = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<std::uint64_t> shares;
  double weight_so_far = 0;
  std::uint64_t given = 0;
  for (const double weight : weights) {
    weight_so_far += weight;
    const double due = weight_so_far / whole * static_cast<double>(total) + 0.5;
    const bool is_all = weight_so_far >= whole || due >= static_cast<double>(total);
    shares.push_back((is_all ? total : static_cast<std::uint64_t>(due)) - given);
    given += shares.back();
  }
  return shares;
}

// Gives each flow one packet, and shares out the others by the cohorts' weights.
void share_packets(std::vector<Cohort>& cohorts, std::uint64_t packets,
                   const std::vector<double>& weights) {
  const auto shares = apportion(packets - flows_in(cohorts), weights);
  for (std::size_t i = 0; i < cohorts.size(); ++i)
    cohorts[i].packets = cohorts[i].flows + shares[i];
}

double mean_packets(const Cohort& cohort) {
  return static_cast<double>(cohort.packets) / static_cast<double>(cohort.flows);
}

}  // namespace

std::uint64_t flows_in(const std::vector<Cohort>& cohorts) {
  std::uint64_t flows = 0;
  for (const Cohort& cohort : cohorts) flows += cohort.flows;
  return flows;
}

std::uint64_t packets_in(const std::vector<Cohort>& cohorts) {
  std::uint64_t packets = 0;
  for (const Cohort& cohort : cohorts) packets += cohort.packets;
  return packets;
}

// Sizes are the distribution's quantiles, and kinds and paces go by rank. Drawing them would leave
// the skew of the whole trace to the luck of its few largest flows.
std::vector<Cohort> typical_cohorts(std::uint64_t flows, std::uint64_t packets) {
  constexpr std::uint64_t kPeriod = kPacesS.size() * kFlowsPerUdpFlow;
  std::vector<Cohort> cohorts;
  std::vector<double> weights;
  for (std::uint64_t first = 0, end = 0; first < flows; first = end) {
    end = std::min(flows, first + 1 + first / kRankResolution);
    const double share_larger =
        static_cast<double>(first + 1 + end) / 2 / static_cast<double>(flows + 1);
    const double size = power(share_larger, -1 / kParetoShape) - 1;
    for (std::uint64_t rank = first; rank < std::min(end, first + kPeriod); ++rank) {
      cohorts.push_back({
          .kind = rank % kFlowsPerUdpFlow == 3 ? FlowKind::kUdp : FlowKind::kTcp,
          .flows = (end - rank + kPeriod - 1) / kPeriod,
          .duration_s = kPacesS[rank % kPacesS.size()],
      });
      weights.push_back(size * static_cast<double>(cohorts.back().flows));
    }
  }
  share_packets(cohorts, packets, weights);
  for (Cohort& cohort : cohorts)
    cohort.duration_s *= power(mean_packets(cohort), kDurationExponent);
  return cohorts;
}

std::vector<SizeRange> typical_sizes() {
  return {
      {.smallest = 54, .largest = 54, .weight = 28},
      {.smallest = 55, .largest = 127, .weight = 8},
      {.smallest = 128, .largest = 575, .weight = 7},
      {.smallest = 576, .largest = 1299, .weight = 7},
      {.smallest = 1300, .largest = 1513, .weight = 15},
      {.smallest = 1514, .largest = 1514, .weight = 35},
  };
}

std::vector<Cohort> resized(std::vector<Cohort> cohorts, std::uint64_t flows,
                            std::uint64_t packets) {
  std::vector<double> weights;
  weights.reserve(cohorts.size());
  for (const Cohort& cohort : cohorts) weights.push_back(static_cast<double>(cohort.flows));
  const auto shares = apportion(flows, weights);
  for (std::size_t i = 0; i < cohorts.size(); ++i) {
    weights[i] = (mean_packets(cohorts[i]) - 1) * static_cast<double>(shares[i]);
    cohorts[i].flows = shares[i];
  }
  if (std::ranges::max(weights) == 0) weights.assign(shares.begin(), shares.end());
  share_packets(cohorts, packets, weights);
  std::erase_if(cohorts, [](const Cohort& cohort) { return cohort.flows == 0; });
  return cohorts;
}

}  // namespace flowshift
