// The counts behind `threshold` and `detection_filter`. A host's flows are on many cores, so all
// cores share one table, without a lock.
#pragma once

#include <cstdint>

#include "modules/ids/rules/rule.h"
#include "workers/base/reservation.h"
#include "workers/base/time.h"

namespace flowshift::ids {

class Thresholds {
 public:
  enum class Outcome : std::uint8_t {
    kAlert,
    kActSilently,  // The rule has alerted enough, but still drops or passes.
    kIgnore,       // It has not matched often enough.
  };
  struct Counted {
    Outcome outcome;
    bool had_room;  // Otherwise the match counted as the first of its period.
  };

  Thresholds();

  // Counts one match of a rule.
  Counted count(const Rule& rule, const Threshold& threshold, const Heading& heading,
                std::uint64_t flow_id, Nanos now);

 private:
  struct Slot;

  Slot* slot_for(std::uint64_t key, std::uint64_t now_ms);

  Reservation slots_;
  std::uint64_t secret_;
};

}  // namespace flowshift::ids
