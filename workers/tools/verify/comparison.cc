#include "workers/tools/verify/comparison.h"

#include <algorithm>

#include "workers/tools/verify/alignment.h"
#include "workers/tools/verify/attribution.h"

namespace flowshift::verify {
namespace {

// After this long a pause, a NAT may have forgotten a flow. Real timeouts are far longer.
constexpr std::uint64_t kShortestTimeoutNs = kTraceTicksPerSecond;

std::vector<Digest> contents_at(const Packets& packets, std::span<const Position> positions) {
  std::vector<Digest> contents(positions.size());
  std::ranges::transform(positions, contents.begin(),
                         [&](Position at) { return packets.contents[at]; });
  return contents;
}

// How often a busy flow changed its address or port in OUT. It first left as `exit`.
std::uint32_t count_remappings(std::span<const Passage> passages, FlowId exit,
                               std::span<const Origin> origins, const Captures& captures) {
  const Packets& in = captures.in;
  const Packets& out = captures.out;
  std::uint32_t remappings = 0;
  const Passage* previous = nullptr;
  for (const Passage& passage : passages) {
    if (in.flags[passage.in].later_fragment) continue;
    const bool moved = passage.out < out.begin(exit) || passage.out >= out.end(exit);
    if (moved) exit = out.flow_at(passage.out);
    if (previous != nullptr && moved) {
      const bool certain = !origins[previous->out].guessed && !origins[passage.out].guessed;
      const bool busy =
          in.timestamps_ns[passage.in] - in.timestamps_ns[previous->in] < kShortestTimeoutNs;
      if (certain && busy && !in.flags[passage.in].opens_connection) ++remappings;
    }
    previous = &passage;
  }
  return remappings;
}

// Appends the flow's matches to `passages`.
FlowResult compare_flow(const Captures& captures, FlowId flow, std::span<const Position> received,
                        std::span<const Origin> origins, std::vector<Passage>& passages) {
  const std::vector<Match> matches =
      align(captures.in.contents_of(flow), contents_at(captures.out, received));
  const std::uint32_t first = passages.size();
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
    passages.push_back({.in = captures.in.begin(flow) + match.sent, .out = received[i]});
  }
  const FlowId left_as = counts.matched > 0 ? captures.out.flow_at(passages[first].out) : flow;
  counts.lost = captures.in.count(flow) - counts.matched;
  counts.remapped =
      count_remappings(std::span(passages).subspan(first), left_as, origins, captures);
  return {.flow = flow, .left_as = left_as, .counts = counts, .first_passage = first};
}

Comparison compare_contents(const Captures& captures) {
  const FlowId flows = captures.flows.size();
  const std::vector<Origin> origins = attribute(captures.flows, captures.in, captures.out);
  Groups by_origin(origins, flows, &Origin::flow);
  const auto number = [&](Position at) { return captures.out.numbers[at]; };

  Comparison comparison;
  comparison.flows.reserve(flows);
  comparison.passages.reserve(std::min(captures.in.size(), captures.out.size()));
  for (FlowId flow = 0; flow < flows; ++flow) {
    const std::span received = by_origin[flow];
    if (captures.in.count(flow) == 0 && received.empty()) continue;
    // Packets that left in several flows are not in capture order yet.
    if (!std::ranges::is_sorted(received, {}, number)) std::ranges::sort(received, {}, number);
    comparison.flows.push_back(
        compare_flow(captures, flow, received, origins, comparison.passages));
    comparison.totals += comparison.flows.back().counts;
  }
  return comparison;
}

// Mixes each timestamp into its packet's content. A second call takes it out again.
void toggle_time_as_content(Captures& captures) {
  for (Packets* packets : {&captures.in, &captures.out}) {
    for (Position at = 0; at < packets->size(); ++at)
      packets->contents[at] ^= combine(packets->timestamps_ns[at]);
  }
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
Comparison compare(Captures& captures) {
  if (captures.share_timestamps) {
    toggle_time_as_content(captures);
    Comparison timed = compare_contents(captures);
    timed.timestamps_kept = true;
    if (timed.totals.unexpected == 0 && timed.totals.remapped == 0) return timed;
    toggle_time_as_content(captures);
  }
  return compare_contents(captures);
}

}  // namespace flowshift::verify
