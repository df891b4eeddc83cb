#include "workers/tools/trace/summary.h"

#include <cstddef>
#include <vector>

#include "workers/net/flow_key.h"
#include "workers/net/fragment_tracker.h"
#include "workers/net/parser.h"

namespace flowshift {
namespace {

// Sizes below this are counted in an array first, which is faster than the Distribution.
constexpr std::size_t kCommonSizes = 1U << 14U;

// IPv4 packets are looked up this many at a time, so that their cache misses overlap.
constexpr std::size_t kLookupBatch = 32;

// What a packet adds to its flow.
template <typename Address>
struct Sighting {
  Tuple<Address> tuple;
  std::uint8_t protocol;
  bool is_syn;
  std::uint32_t wire_length;
  Nanos time;
};

void count_volume(const Record& record, Nanos time, TraceSummary& summary) {
  ++summary.packets;
  summary.wire_bytes += record.wire_length;
  summary.captured_bytes += record.frame.size();
  summary.series.add(time, {.packets = 1, .bytes = record.wire_length});
  summary.packets_in_a_second.add(time, 1);
  summary.bytes_in_a_second.add(time, record.wire_length);
  summary.packets_in_a_millisecond.add(time, 1);
  summary.bytes_in_a_millisecond.add(time, record.wire_length);
}

void count_transport(std::uint8_t number, TraceSummary& summary) {
  if (number == protocol::kTcp) ++summary.tcp;
  if (number == protocol::kUdp) ++summary.udp;
  if (number == protocol::kIcmp || number == protocol::kIcmpv6) ++summary.icmp;
}

bool is_syn(const Record& record, const Layout& layout) {
  const std::size_t flags_at = layout.transport_offset + offsetof(TcpHeader, flags);
  return layout.protocol == protocol::kTcp && layout.has_ports && flags_at < record.frame.size() &&
         (record.frame[flags_at] & TcpHeader::kSyn) != 0;
}

template <typename Address>
void count_in_flow(const Sighting<Address>& packet, FlowCensus<Address>& census,
                   TraceSummary& summary) {
  auto& flow = census.find_or_add(packet.tuple, packet.protocol);
  const Nanos time = packet.time;
  FlowCounts& counts = flow.counts;
  if (counts.packets == 0) {
    counts.first_ns = time;
    summary.new_flows_in_a_second.add(time, 1);
  }
  if (counts.packets == 0 || counts.last_ns / kSecond != time / kSecond) {
    summary.flows_in_a_second.add(time, 1);
    ++summary.flow_seconds;
  }
  ++counts.packets;
  counts.bytes += packet.wire_length;
  counts.last_ns = time;
  if (packet.is_syn) flow.has_syn = true;
}

void count_batch(std::vector<Sighting<Be32>>& batch, TraceSummary& summary) {
  FlowCensus<Be32>& census = summary.ipv4_flows;
  for (const auto& packet : batch) census.prefetch_slot(packet.tuple, packet.protocol);
  for (const auto& packet : batch) census.prefetch_flow(packet.tuple, packet.protocol);
  for (const auto& packet : batch) count_in_flow(packet, census, summary);
  batch.clear();
}

template <typename Address>
Sighting<Address> sighting_of(const Tuple<Address>& tuple, const Record& record,
                              const Layout& layout, Nanos time) {
  return {
      .tuple = tuple,
      .protocol = layout.protocol,
      .is_syn = is_syn(record, layout),
      .wire_length = record.wire_length,
      .time = time,
  };
}

}  // namespace

TraceSummary summarise(TraceSequence& trace) {
  TraceSummary summary;
  FragmentTracker fragments;
  std::vector<std::uint64_t> common_sizes(kCommonSizes);
  std::vector<Sighting<Be32>> batch;

  while (const auto record = trace.next()) {
    const Nanos time = trace.offset_ns();
    count_volume(*record, time, summary);
    if (record->wire_length < kCommonSizes) {
      ++common_sizes[record->wire_length];
    } else {
      summary.frame_sizes.add(record->wire_length);
    }

    Layout layout;
    parse(record->frame, record->wire_length, layout);
    if (!layout.is_ip()) {
      ++(layout.network == Network::kMalformed ? summary.malformed : summary.non_ip);
      continue;
    }
    const std::uint8_t* frame = record->frame.data();
    if (layout.fragment != Fragment::kWhole) {
      fragments.track(record->frame, layout, record->timestamp_ns);
    }
    count_transport(layout.protocol, summary);
    if (layout.network == Network::kIpv4) {
      ++summary.ipv4;
      batch.push_back(sighting_of(tuple4_of(frame, layout), *record, layout, time));
      if (batch.size() == kLookupBatch) count_batch(batch, summary);
    } else {
      ++summary.ipv6;
      count_batch(batch, summary);  // The peaks need their packets in order.
      count_in_flow(sighting_of(tuple6_of(frame, layout), *record, layout, time),
                    summary.ipv6_flows, summary);
    }
  }
  count_batch(batch, summary);
  for (std::size_t size = 0; size < kCommonSizes; ++size) {
    if (common_sizes[size] > 0) summary.frame_sizes.add(size, common_sizes[size]);
  }
  summary.duration_ns = trace.offset_ns();
  return summary;
}

}  // namespace flowshift
