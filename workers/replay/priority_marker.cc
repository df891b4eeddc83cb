#include "workers/replay/priority_marker.h"

#include "workers/base/random.h"

namespace flowshift {

// The engine hashes with the seed itself, and a flow's class must not depend on its place there.
PriorityMarker::PriorityMarker(const ReplayOptions& options, TraceSequence& traces)
    : share_(options.priority_share), hasher_(Random(options.seed).next()) {
  if (options.priority_short == 0) return;
  FlowSizes& sizes = sizes_.emplace(options.priority_short);
  traces.survey([&](const Record& record) {
    if (const auto flow = flow_of(record)) sizes.count(*flow);
  });
  sizes.finish();
}

bool PriorityMarker::marks(const Record& record, std::uint64_t generation) {
  const auto flow = flow_of(record);
  if (!flow) return false;
  return Random(*flow + generation).chance(share_) || (sizes_ && sizes_->is_short(*flow));
}

std::optional<std::uint64_t> PriorityMarker::flow_of(const Record& record) {
  Layout layout;
  const std::uint8_t* frame = record.frame.data();
  parse(record.frame, record.wire_length, layout);
  if (!layout.is_ip()) return std::nullopt;
  if (layout.fragment != Fragment::kWhole)
    fragments_.track(record.frame, layout, record.timestamp_ns);
  return visit_tuple(frame, layout,
                     [&](const auto& tuple) { return hasher_(tuple, layout.protocol); });
}

}  // namespace flowshift
