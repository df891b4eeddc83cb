#include "workers/tools/verify/capture.h"

#include <algorithm>
#include <utility>

#include "workers/tools/verify/dissector.h"
#include "workers/tools/verify/survey.h"
#include "workers/trace/trace_error.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift::verify {
namespace {

// Each packet of either capture may need a flow number of its own.
constexpr std::uint64_t kMaxPackets = kNoFlow / 2;

Survey survey(const Paths& paths, const Filter& filter, std::vector<std::string>& warnings) {
  Survey result;
  TraceSequence trace(paths, 1,
                      [&](std::string warning) { warnings.push_back(std::move(warning)); });
  while (const auto record = trace.next()) {
    if (filter.accepts(*record)) result.add(*record);
  }
  if (result.packets > kMaxPackets)
    throw TraceError(paths.front() + ": too many packets; choose fewer than 2^31 with --filter");
  return result;
}

// Packets that are still in capture order.
struct Loaded {
  Packets packets;
  std::vector<FlowId> flows;
};

// Stops at `count`, in case the file has grown since its survey.
Loaded load(const Paths& paths, const Filter& filter, std::size_t count, const Rules& rules,
            FlowTable& flows) {
  Dissector dissector(rules, flows);
  Loaded loaded;
  Packets& packets = loaded.packets;
  packets.contents.reserve(count);
  packets.timestamps_ns.reserve(count);
  packets.flags.reserve(count);
  TraceSequence trace(paths, 1, [](const std::string&) {});  // The survey has warned.
  while (packets.size() < count) {
    const auto record = trace.next();
    if (!record) break;
    if (!filter.accepts(*record)) continue;
    const Packet packet = dissector.dissect(*record);
    packets.contents.push_back(packet.content);
    packets.timestamps_ns.push_back(packet.timestamp_ns);
    packets.flags.push_back(
        {.later_fragment = packet.later_fragment, .opens_connection = packet.opens_connection});
  }
  loaded.flows = flows.take_ids();
  return loaded;
}

bool has_only_timestamps_of(std::span<const std::uint64_t> out, std::span<const std::uint64_t> in) {
  std::vector<std::uint64_t> sorted;
  if (!std::ranges::is_sorted(in)) {
    sorted.assign(in.begin(), in.end());
    std::ranges::sort(sorted);
    in = sorted;
  }
  // Most packets follow the one before, which saves the search.
  auto next = in.begin();
  for (const std::uint64_t time : out) {
    if (next == in.end() || *next != time) next = std::ranges::lower_bound(in, time);
    if (next == in.end() || *next != time) return false;
    ++next;
  }
  return true;
}

template <typename T>
void reorder(std::vector<T>& values, std::span<const Position> order) {
  std::vector<T> reordered(order.size());
  std::ranges::transform(order, reordered.begin(), [&](Position at) { return values[at]; });
  values = std::move(reordered);
}

// One field moves at a time, so that the capture is never in memory twice.
Packets sort_by_flow(Loaded loaded, FlowId flows) {
  Groups by_flow(std::exchange(loaded.flows, {}), flows);
  Packets packets = std::move(loaded.packets);
  reorder(packets.contents, by_flow.positions);
  reorder(packets.timestamps_ns, by_flow.positions);
  reorder(packets.flags, by_flow.positions);
  packets.numbers = std::move(by_flow.positions);
  packets.starts = std::move(by_flow.starts);
  return packets;
}

}  // namespace

Captures read_captures(const Paths& in_paths, const std::string& out_path, const Filter& filter,
                       std::optional<Matchers> matchers) {
  Captures captures;
  const Survey in = survey(in_paths, filter, captures.warnings);
  const Survey out = survey({out_path}, filter, captures.warnings);
  if (in.packets + out.packets == 0) captures.warnings.emplace_back("no packets to compare");

  captures.rules = agree_on_rules(in, out, matchers);
  Loaded sent = load(in_paths, filter, in.packets, captures.rules, captures.flows);
  Loaded received = load({out_path}, filter, out.packets, captures.rules, captures.flows);
  captures.share_timestamps =
      !received.flows.empty() &&
      has_only_timestamps_of(received.packets.timestamps_ns, sent.packets.timestamps_ns);
  captures.in = sort_by_flow(std::move(sent), captures.flows.size());
  captures.in.numbers = std::vector<std::uint32_t>();
  captures.out = sort_by_flow(std::move(received), captures.flows.size());
  return captures;
}

}  // namespace flowshift::verify
