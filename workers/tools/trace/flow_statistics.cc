#include "workers/tools/trace/flow_statistics.h"

#include <algorithm>
#include <tuple>

#include "workers/net/address.h"

namespace flowshift {
namespace {

std::uint64_t to_three_digits(std::uint64_t number) {
  std::uint64_t unit = 1;
  for (; number >= 1000; number /= 10) unit *= 10;
  return number * unit;
}

bool is_heavier(const FlowCounts& a, const FlowCounts& b) {
  return std::tie(a.packets, a.bytes, b.first_ns) > std::tie(b.packets, b.bytes, a.first_ns);
}

}  // namespace

Distribution flow_sizes(const TraceSummary& summary) {
  Distribution sizes;
  summary.for_each_flow([&](const auto& flow) { sizes.add(flow.counts.packets); });
  return sizes;
}

Distribution flow_durations(const TraceSummary& summary) {
  Distribution durations;
  summary.for_each_flow([&](const auto& flow) {
    durations.add(to_three_digits((flow.counts.last_ns - flow.counts.first_ns) / kMicrosecond));
  });
  return durations;
}

FlowSeries flow_series(const TraceSummary& summary) {
  std::vector<std::uint64_t> begun(summary.series.volumes().size());
  std::vector<std::uint64_t> ended(begun.size());
  summary.for_each_flow([&](const auto& flow) {
    ++begun[flow.counts.first_ns / summary.series.interval()];
    ++ended[flow.counts.last_ns / summary.series.interval()];
  });
  FlowSeries series{.begun = begun};
  std::uint64_t carried = 0;
  for (std::size_t i = 0; i < begun.size(); ++i) {
    series.open.push_back(carried + begun[i]);
    carried = series.open.back() - ended[i];
  }
  return series;
}

std::vector<NamedFlow> heaviest_flows(const TraceSummary& summary, std::uint64_t count) {
  std::vector<NamedFlow> heap;  // The lightest is in front.
  if (count == 0) return heap;
  summary.for_each_flow([&](const auto& flow) {
    if (heap.size() == count) {
      if (!is_heavier(flow.counts, heap.front().counts)) return;
      std::ranges::pop_heap(heap, is_heavier, &NamedFlow::counts);
      heap.pop_back();
    }
    heap.push_back({
        .source = to_string(flow.tuple.source),
        .destination = to_string(flow.tuple.destination),
        .ports = flow.tuple.ports,
        .protocol = flow.protocol,
        .counts = flow.counts,
    });
    std::ranges::push_heap(heap, is_heavier, &NamedFlow::counts);
  });
  std::ranges::sort_heap(heap, is_heavier, &NamedFlow::counts);
  return heap;
}

}  // namespace flowshift
