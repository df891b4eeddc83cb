#pragma once

#include <cstddef>
#include <cstdint>

#include "flowshift/v1/worker.pb.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// How many CPUs so many planned cores in use stand for, apart from those that Hermes lends.
std::size_t cpus_behind(std::size_t planned_in_use, const Config& config);

// Both take SubmitPlanRequest::guarantees. The first throws std::invalid_argument.
void check_guarantees(const v1::SubmitPlanRequest& request, const Config& config);
void set_guarantees(const v1::SubmitPlanRequest& request, SchedulerStats& scheduler_stats);

// Tells the controller what the scheduler did, and hides the tasks from it.
class SchedulingMeter {
 public:
  // `telemetry` has its totals, and a load for each of the engine's cores.
  void end_interval(const SharedState& shared_state, v1::Telemetry& telemetry);

 private:
  void measure_vacations(const SchedulerStats& scheduler_stats, v1::SchedulingLoad& load);

  std::uint64_t vacations_ = 0;
  std::uint64_t vacation_ns_ = 0;
  std::uint64_t squared_vacation_ns_ = 0;
};

}  // namespace flowshift
