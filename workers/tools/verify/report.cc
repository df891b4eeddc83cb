#include "workers/tools/verify/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace flowshift::verify {
namespace {

constexpr std::size_t kWorstFlows = 10;

// Percentiles by nearest rank, so each is a value that occurred. Reorders the values.
std::string spread_json(std::span<std::int64_t> values) {
  if (values.empty()) return "null";
  const auto [min, max] = std::ranges::minmax(values);
  // Each search leaves the larger values behind its result, so the next one starts there.
  auto from = values.begin();
  const auto percentile = [&](std::ptrdiff_t p) {
    const auto nth = values.begin() + (std::ssize(values) * p - 1) / 100;
    std::nth_element(std::exchange(from, nth), nth, values.end());
    return *nth;
  };
  const std::array ranks{percentile(25), percentile(50), percentile(75), percentile(99)};
  return fmt::format(R"({{"min":{},"p25":{},"p50":{},"p75":{},"p99":{},"max":{}}})", min, ranks[0],
                     ranks[1], ranks[2], ranks[3], max);
}

// Differences are taken unsigned, so that no timestamp, however wild, overflows them.
std::string spread_members(const Captures& captures, const Comparison& comparison,
                           std::span<const FlowResult> flows, const Counts& counts) {
  const auto delay = [&](Passage passage) {
    return captures.out.timestamps_ns[passage.out] - captures.in.timestamps_ns[passage.in];
  };
  // The spreads take turns with one buffer, to save memory.
  std::vector<std::int64_t> values;
  values.reserve(counts.matched);
  const auto spread = [&](std::size_t first, auto sample) {
    values.clear();
    for (const FlowResult& flow : flows) {
      const auto passages = comparison.passages_of(flow);
      for (std::size_t i = first; i < passages.size(); ++i)
        values.push_back(static_cast<std::int64_t>(sample(passages, i)));
    }
    return spread_json(values);
  };
  const std::string delays = spread(0, [&](auto passages, auto i) { return delay(passages[i]); });
  const std::string variations = spread(1, [&](auto passages, auto i) {
    const std::uint64_t change = delay(passages[i]) - delay(passages[i - 1]);
    return std::min(change, -change);
  });
  const std::string gaps = spread(1, [&](auto passages, auto i) {
    return captures.out.numbers[passages[i].out] - captures.out.numbers[passages[i - 1].out] - 1;
  });
  return fmt::format(R"("delay_ns":{},"delay_variation_ns":{},"gap_packets":{})", delays,
                     variations, gaps);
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
  std::size_t translated = 0;
  for (const FlowResult& flow : comparison.flows) {
    if (flow.left_as != flow.flow) ++translated;
  }
  return fmt::format(
      R"({{"version":1,"packets":{{"in":{},"out":{}}},{},"flows":{},"translated_flows":{},)"
      R"("matchers":[{}],"checksums_compared":{},"timestamps_kept":{},{},"worst_flows":[{}]}})",
      captures.in.size(), captures.out.size(), members(comparison.totals), comparison.flows.size(),
      translated, matcher_list(captures.rules.matchers), captures.rules.compare_checksums,
      comparison.timestamps_kept,
      spread_members(captures, comparison, comparison.flows, comparison.totals),
      worst_flow_list(captures, comparison));
}

std::string flow_json(const Captures& captures, const Comparison& comparison,
                      const FlowResult& flow) {
  const std::string left_as = flow.left_as == flow.flow
                                  ? "null"
                                  : fmt::format(R"("{}")", to_string(captures.flows[flow.left_as]));
  return fmt::format(R"({{"flow":"{}","translated_to":{},{},{}}})",
                     to_string(captures.flows[flow.flow]), left_as, members(flow.counts),
                     spread_members(captures, comparison, std::span(&flow, 1), flow.counts));
}

}  // namespace flowshift::verify
