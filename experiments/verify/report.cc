#include "experiments/verify/report.h"

#include <fmt/core.h>

#include <algorithm>

namespace flowshift::verify {
namespace {

constexpr std::size_t kWorstFlows = 10;

struct Samples {
  std::vector<std::int64_t> delays_ns;
  std::vector<std::int64_t> variations_ns;
  std::vector<std::int64_t> gaps;

  // Differences are taken unsigned, so that no timestamp, however wild, overflows them.
  void add_flow(const Captures& captures, std::span<const Passage> passages) {
    const auto delay = [&](Passage passage) {
      return captures.out[passage.out].timestamp_ns - captures.in[passage.in].timestamp_ns;
    };
    for (std::size_t i = 0; i < passages.size(); ++i) {
      delays_ns.push_back(static_cast<std::int64_t>(delay(passages[i])));
      if (i == 0) continue;
      const std::uint64_t change = delay(passages[i]) - delay(passages[i - 1]);
      variations_ns.push_back(static_cast<std::int64_t>(std::min(change, -change)));
      gaps.push_back(passages[i].out - passages[i - 1].out - 1);
    }
  }
};

// Percentiles by nearest rank, so each is a value that occurred.
std::string spread_json(std::vector<std::int64_t> values) {
  if (values.empty()) return "null";
  std::ranges::sort(values);
  const auto percentile = [&](std::size_t p) { return values[(values.size() * p - 1) / 100]; };
  return fmt::format(R"({{"min":{},"p25":{},"p50":{},"p75":{},"p99":{},"max":{}}})", values.front(),
                     percentile(25), percentile(50), percentile(75), percentile(99), values.back());
}

std::string members(Samples samples) {
  return fmt::format(R"("delay_ns":{},"delay_variation_ns":{},"gap_packets":{})",
                     spread_json(std::move(samples.delays_ns)),
                     spread_json(std::move(samples.variations_ns)),
                     spread_json(std::move(samples.gaps)));
}

std::string members(const Counts& counts) {
  return fmt::format(R"("matched":{},"lost":{},"reordered":{},"duplicated":{},"unexpected":{},)"
                     R"("remapped":{},"ambiguous":{})",
                     counts.matched, counts.lost, counts.reordered, counts.duplicated,
                     counts.unexpected, counts.remapped, counts.ambiguous);
}

void append_element(std::string& list, std::string_view element) {
  if (!list.empty()) list += ',';
  list += element;
}

std::string matcher_list(Matchers matchers) {
  std::string list;
  if (matchers.nat) append_element(list, R"("nat")");
  if (matchers.vlan) append_element(list, R"("vlan")");
  if (matchers.gre) append_element(list, R"("gre")");
  return list.empty() ? R"("identity")" : list;
}

std::string worst_flow_list(const Captures& captures, const Comparison& comparison) {
  std::vector<FlowResult> worst(kWorstFlows);
  const auto worse = [](const FlowResult& a, const FlowResult& b) {
    return std::pair(a.counts.faults(), b.flow) > std::pair(b.counts.faults(), a.flow);
  };
  std::ranges::partial_sort_copy(comparison.flows, worst, worse);
  std::string list;
  for (const FlowResult& flow : worst) {
    if (flow.counts.faults() > 0) append_element(list, flow_json(captures, comparison, flow));
  }
  return list;
}

}  // namespace

std::string summary_json(const Captures& captures, const Comparison& comparison) {
  Samples samples;
  std::size_t translated = 0;
  for (const FlowResult& flow : comparison.flows) {
    samples.add_flow(captures, comparison.passages_of(flow));
    if (flow.left_as != flow.flow) ++translated;
  }
  return fmt::format(
      R"({{"version":1,"packets":{{"in":{},"out":{}}},{},"flows":{},"translated_flows":{},)"
      R"("matchers":[{}],"checksums_compared":{},"timestamps_kept":{},{},"worst_flows":[{}]}})",
      captures.in.size(), captures.out.size(), members(comparison.totals), comparison.flows.size(),
      translated, matcher_list(captures.rules.matchers), captures.rules.compare_checksums,
      comparison.timestamps_kept, members(std::move(samples)),
      worst_flow_list(captures, comparison));
}

std::string flow_json(const Captures& captures, const Comparison& comparison,
                      const FlowResult& flow) {
  Samples samples;
  samples.add_flow(captures, comparison.passages_of(flow));
  const std::string left_as = flow.left_as == flow.flow
                                  ? "null"
                                  : fmt::format(R"("{}")", to_string(captures.flows[flow.left_as]));
  return fmt::format(R"({{"flow":"{}","translated_to":{},{},{}}})",
                     to_string(captures.flows[flow.flow]), left_as, members(flow.counts),
                     members(std::move(samples)));
}

}  // namespace flowshift::verify
