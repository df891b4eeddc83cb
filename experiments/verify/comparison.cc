#include "experiments/verify/comparison.h"

#include <algorithm>

#include "experiments/verify/alignment.h"
#include "experiments/verify/attribution.h"

namespace flowshift::verify {
namespace {

// After this long a pause, a NAT may have forgotten a flow. Real timeouts are far longer.
constexpr std::uint64_t kShortestTimeoutNs = kTraceTicksPerSecond;

std::vector<Digest> contents_at(Packets packets, std::span<const Position> positions) {
  std::vector<Digest> contents(positions.size());
  std::ranges::transform(positions, contents.begin(),
                         [&](Position at) { return packets[at].content; });
  return contents;
}

// How often a busy flow changed its address or port in OUT.
std::uint32_t count_remappings(std::span<const Passage> passages, std::span<const Origin> origins,
                               Packets in, Packets out) {
  std::uint32_t remappings = 0;
  const Passage* previous = nullptr;
  for (const Passage& passage : passages) {
    const Packet& packet = in[passage.in];
    if (packet.later_fragment) continue;
    if (previous != nullptr && out[previous->out].flow != out[passage.out].flow) {
      const bool certain = !origins[previous->out].guessed && !origins[passage.out].guessed;
      const bool busy = packet.timestamp_ns - in[previous->in].timestamp_ns < kShortestTimeoutNs;
      if (certain && busy && !packet.opens_connection) ++remappings;
    }
    previous = &passage;
  }
  return remappings;
}

// Appends the flow's matches to `passages`.
Counts compare_flow(Packets in, std::span<const Position> sent, Packets out,
                    std::span<const Position> received, std::span<const Origin> origins,
                    std::vector<Passage>& passages) {
  const std::vector<Match> matches = align(contents_at(in, sent), contents_at(out, received));
  Counts counts;
  Position furthest = 0;
  for (std::size_t i = 0; i < matches.size(); ++i) {
    const Match& match = matches[i];
    if (match.fate == Fate::kDuplicated) ++counts.duplicated;
    if (match.fate == Fate::kUnexpected) ++counts.unexpected;
    if (match.fate != Fate::kMatched) continue;
    ++counts.matched;
    if (match.ambiguous || origins[received[i]].guessed) ++counts.ambiguous;
    if (match.sent < furthest) ++counts.reordered;
    furthest = std::max(furthest, match.sent);
    passages.push_back({.in = sent[match.sent], .out = received[i]});
  }
  counts.lost = sent.size() - counts.matched;
  counts.remapped = count_remappings(std::span(passages).last(counts.matched), origins, in, out);
  return counts;
}

Comparison compare_contents(const FlowTable& flows, Packets in, Packets out) {
  const std::vector<Origin> origins = attribute(flows, in, out);
  const PositionsByFlow sent(in, flows.size());
  const PositionsByFlow received(origins, flows.size());

  Comparison comparison;
  auto& passages = comparison.passages;
  passages.reserve(std::min(in.size(), out.size()));
  for (FlowId flow = 0; flow < flows.size(); ++flow) {
    if (sent[flow].empty() && received[flow].empty()) continue;
    const std::uint32_t first = passages.size();
    const Counts counts = compare_flow(in, sent[flow], out, received[flow], origins, passages);
    const FlowId left_as = counts.matched > 0 ? out[passages[first].out].flow : flow;
    comparison.flows.push_back(
        {.flow = flow, .left_as = left_as, .counts = counts, .first_passage = first});
    comparison.totals += counts;
  }
  return comparison;
}

std::vector<Packet> with_time_as_content(Packets packets) {
  std::vector<Packet> stamped(packets.begin(), packets.end());
  for (Packet& packet : stamped) packet.content = combine(packet.content, packet.timestamp_ns);
  return stamped;
}

bool has_only_timestamps_of(Packets out, Packets in) {
  std::vector<std::uint64_t> times(in.size());
  std::ranges::transform(in, times.begin(), &Packet::timestamp_ns);
  std::ranges::sort(times);
  return std::ranges::all_of(out, [&](const Packet& packet) {
    return std::ranges::binary_search(times, packet.timestamp_ns);
  });
}

}  // namespace

Counts& Counts::operator+=(const Counts& other) {
  matched += other.matched;
  lost += other.lost;
  duplicated += other.duplicated;
  unexpected += other.unexpected;
  reordered += other.reordered;
  remapped += other.remapped;
  ambiguous += other.ambiguous;
  return *this;
}

// A replay keeps timestamps, which then tell equal packets apart. Two captures can also share
// timestamps by coincidence, so they are believed only if they account for every packet of OUT.
Comparison compare(const FlowTable& flows, Packets in, Packets out) {
  if (!out.empty() && has_only_timestamps_of(out, in)) {
    Comparison timed = compare_contents(flows, with_time_as_content(in), with_time_as_content(out));
    timed.timestamps_kept = true;
    if (timed.totals.unexpected == 0 && timed.totals.remapped == 0) return timed;
  }
  return compare_contents(flows, in, out);
}

}  // namespace flowshift::verify
