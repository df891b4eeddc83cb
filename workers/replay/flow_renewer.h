#pragma once

#include <cstdint>
#include <span>

#include "workers/net/fragment_tracker.h"
#include "workers/trace/record.h"

namespace flowshift {

// Turns a trace's flows into new ones for each loop, the same way in both directions.
//
// Where one end is plainly the client, only its port changes, or an echo's identifier. Otherwise
// the last byte of an address does. Checksums stay as right or as wrong as they were.
class FlowRenewer {
 public:
  // Generation 0 is the trace itself.
  void renew(std::span<std::uint8_t> frame, const Record& record, std::uint64_t generation);

 private:
  FragmentTracker fragments_;
};

}  // namespace flowshift
