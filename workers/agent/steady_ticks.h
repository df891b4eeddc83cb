#pragma once

#include <optional>

#include "flowshift/v1/worker.pb.h"
#include "workers/agent/port_reports.h"

namespace flowshift {

// Tells which ticks a controller has answered in advance, so that it can serve many workers.
class SteadyTicks {
 public:
  // Every answer ends the bounds of the one before.
  void follow(const v1::SubmitPlanRequest& answer, const v1::Telemetry& latest) {
    bounds_.reset();
    if (answer.has_steady() && answer.tick() == latest.tick()) bounds_ = answer.steady();
    answered_ns_ = latest.time_ns();
  }

  // After one tick that is not steady, none is until the next answer.
  bool is_steady(const v1::Telemetry& before, const v1::Telemetry& tick) {
    if (bounds_ && (has_news(before, tick) || !is_within(*bounds_, tick))) bounds_.reset();
    return bounds_.has_value();
  }

 private:
  static bool has_news(const v1::Telemetry& before, const v1::Telemetry& tick) {
    return tick.congested() || !tick.settled() || tick.state() != before.state() ||
           tick.revision() != before.revision() || tick.warnings_size() != before.warnings_size() ||
           port_events_in(tick) != port_events_in(before);
  }

  bool is_within(const v1::SteadyBounds& bounds, const v1::Telemetry& tick) const {
    if (tick.time_ns() - answered_ns_ >= bounds.duration_ns()) return false;
    if (tick.cores_size() != bounds.most_core_loads_size()) return false;
    const double load_of_packet = tick.service_mean_ns() / static_cast<double>(tick.interval_ns());
    double total = 0;
    for (int core = 0; core < tick.cores_size(); ++core) {
      const double load = static_cast<double>(tick.cores(core).packets()) * load_of_packet;
      if (load > bounds.most_core_loads(core)) return false;
      total += load;
    }
    return bounds.least_load() <= total && total <= bounds.most_load();
  }

  std::optional<v1::SteadyBounds> bounds_;
  std::uint64_t answered_ns_ = 0;
};

}  // namespace flowshift
