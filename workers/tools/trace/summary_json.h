// What `flowshift trace info` prints. It is a header so that the JSON library compiles only once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <vector>

#include "workers/tools/trace/flow_statistics.h"
#include "workers/tools/trace/summary.h"

namespace flowshift {

using Json = nlohmann::ordered_json;

inline double seconds(Nanos ns) { return static_cast<double>(ns) / kSecond; }

inline Json spread_json(const Distribution& sizes) {
  return {
      {"min", sizes.percentile(0)},  {"mean", sizes.mean()},        {"p50", sizes.percentile(50)},
      {"p90", sizes.percentile(90)}, {"p99", sizes.percentile(99)}, {"max", sizes.percentile(100)},
  };
}

// Each bin reaches from its start to the next one's, and the last to the largest size.
inline Json histogram_json(const Distribution& sizes, const std::vector<std::uint64_t>& starts) {
  Json bins = Json::array();
  const std::uint64_t largest = sizes.percentile(100);
  for (std::size_t i = 0; sizes.count() > 0 && i < starts.size() && starts[i] <= largest; ++i) {
    const std::uint64_t last = i + 1 < starts.size() ? starts[i + 1] - 1 : largest;
    bins.push_back(
        {{"from", starts[i]}, {"to", last}, {"count", sizes.count_between(starts[i], last)}});
  }
  return bins;
}

inline Json packet_sizes_json(const Distribution& sizes) {
  Json json = spread_json(sizes);
  json["histogram"] = histogram_json(sizes, {0, 65, 128, 256, 512, 1024, 1519});
  for (unsigned percent = 0; percent <= 100; ++percent)
    json["percentiles"].push_back(sizes.percentile(percent));
  return json;
}

inline Json flow_sizes_json(const Distribution& sizes) {
  std::vector<std::uint64_t> starts = {1, 2, 10};
  while (starts.back() <= sizes.percentile(100)) starts.push_back(10 * starts.back());
  Json json = spread_json(sizes);
  json["histogram"] = histogram_json(sizes, starts);
  return json;
}

inline Json skew_json(const Distribution& sizes) {
  std::vector<std::uint64_t> ranks;
  std::vector<std::uint64_t> packets;
  std::vector<double> shares;
  for (const auto& [rank, size] : sizes.by_rank()) {
    ranks.push_back(rank);
    packets.push_back(size);
    shares.push_back(sizes.share_of_largest(rank));
  }
  const auto exponent = sizes.zipf_exponent();
  return {
      {"zipf_exponent", exponent ? Json(*exponent) : Json()},
      {"top_flow", sizes.share_of_largest(1)},
      {"top_10_flows", sizes.share_of_largest(10)},
      {"top_1_percent", sizes.share_of_largest((sizes.count() + 99) / 100)},
      {"top_10_percent", sizes.share_of_largest((sizes.count() + 9) / 10)},
      {"by_rank", {{"rank", ranks}, {"packets", packets}, {"cumulative_share", shares}}},
  };
}

inline Json heaviest_json(const std::vector<NamedFlow>& flows) {
  Json json = Json::array();
  for (const NamedFlow& flow : flows) {
    json.push_back({
        {"protocol", flow.protocol},
        {"source", flow.source},
        {"source_port", flow.ports.source.value()},
        {"destination", flow.destination},
        {"destination_port", flow.ports.destination.value()},
        {"packets", flow.counts.packets},
        {"bytes", flow.counts.bytes},
        {"start_s", seconds(flow.counts.first_ns)},
        {"duration_s", seconds(flow.counts.last_ns - flow.counts.first_ns)},
    });
  }
  return json;
}

inline Json series_json(const TraceSummary& summary) {
  std::vector<std::uint64_t> packets;
  std::vector<std::uint64_t> bytes;
  for (const Volume& volume : summary.series.volumes()) {
    packets.push_back(volume.packets);
    bytes.push_back(volume.bytes);
  }
  const FlowSeries flows = flow_series(summary);
  return {
      {"interval_s", seconds(summary.series.interval())},
      {"packets", packets},
      {"bytes", bytes},
      {"new_flows", flows.begun},
      {"open_flows", flows.open},
  };
}

inline Json summary_json(const TraceSummary& summary, std::uint64_t heaviest) {
  const double duration_s = seconds(summary.duration_ns);
  const auto mean = [&](std::uint64_t count) {
    return duration_s > 0 ? static_cast<double>(count) / duration_s : 0;
  };
  // A trace may be shorter than the window.
  const auto peak = [&](const auto& busiest, std::uint64_t count) {
    return duration_s > 0 ? std::max(static_cast<double>(busiest.per_second()), mean(count)) : 0;
  };
  const Distribution sizes = flow_sizes(summary);
  const Json new_flows = {{"mean", mean(summary.flows())},
                          {"peak", peak(summary.new_flows_in_a_second, summary.flows())}};
  const std::uint64_t seconds_begun = summary.duration_ns / kSecond + 1;
  const Json active_flows = {
      {"mean", static_cast<double>(summary.flow_seconds) / static_cast<double>(seconds_begun)},
      {"peak", summary.flows_in_a_second.per_second()}};
  return {
      {"version", 1},
      {"packets", summary.packets},
      {"bytes", summary.wire_bytes},
      {"captured_bytes", summary.captured_bytes},
      {"flows", summary.flows()},
      {"duration_s", duration_s},
      {"mean_pps", mean(summary.packets)},
      {"mean_bps", 8 * mean(summary.wire_bytes)},
      {"peak_pps", peak(summary.packets_in_a_second, summary.packets)},
      {"peak_bps", 8 * peak(summary.bytes_in_a_second, summary.wire_bytes)},
      {"burst_pps", peak(summary.packets_in_a_millisecond, summary.packets)},
      {"burst_bps", 8 * peak(summary.bytes_in_a_millisecond, summary.wire_bytes)},
      {"ipv4", summary.ipv4},
      {"ipv6", summary.ipv6},
      {"non_ip", summary.non_ip},
      {"malformed", summary.malformed},
      {"tcp", summary.tcp},
      {"udp", summary.udp},
      {"icmp", summary.icmp},
      {"new_flows_per_s", new_flows},
      {"active_flows_per_s", active_flows},
      {"packet_bytes", packet_sizes_json(summary.frame_sizes)},
      {"flow_packets", flow_sizes_json(sizes)},
      {"flow_duration_us", spread_json(flow_durations(summary))},
      {"skew", skew_json(sizes)},
      {"heaviest_flows", heaviest_json(heaviest_flows(summary, heaviest))},
      {"series", series_json(summary)},
  };
}

}  // namespace flowshift
