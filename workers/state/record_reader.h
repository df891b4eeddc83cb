#pragma once

#include <stdexcept>
#include <string_view>

#include "workers/state/flow_resumer.h"

namespace flowshift {

// One flow in a run of records, which it points into.
struct RecordView {
  FlowRecord record() const {
    FlowRecord copy{};
    std::memcpy(static_cast<void*>(&copy), start, sizeof(copy));
    return copy;
  }
  const std::byte* states() const { return start + sizeof(FlowRecord); }

  const std::byte* start;
};

// Throws std::invalid_argument, and has then visited none, unless all of them are whole.
template <typename Visitor>
void for_each_record(std::string_view bytes, const FormerLayout& layout, Visitor visitor) {
  for (const bool is_checked : {false, true}) {
    for (std::string_view rest = bytes; !rest.empty();) {
      if (rest.size() < sizeof(FlowRecord)) throw std::invalid_argument("a flow is cut short");
      const RecordView view{reinterpret_cast<const std::byte*>(rest.data())};
      const FlowRecord record = view.record();
      const bool has_ended = record.has(FlowRecord::kHasEnded);
      if (!has_ended && record.chain >= layout.chains.size())
        throw std::invalid_argument("a flow names a chain that does not exist");
      const std::size_t size = sizeof(record) + (has_ended ? 0 : layout.state_bytes(record.chain));
      if (rest.size() < size) throw std::invalid_argument("a flow's state is cut short");
      rest.remove_prefix(size);
      if (is_checked) visitor(view);
    }
  }
}

}  // namespace flowshift
