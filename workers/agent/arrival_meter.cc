#include "workers/agent/arrival_meter.h"

#include <cmath>
#include <utility>

namespace flowshift {
namespace {

constexpr Nanos kShortestWindow = 2 * kMillisecond;

}  // namespace

// Each window is held against the one before, so that a drift does not pass for burstiness.
void ArrivalMeter::observe(Nanos now, std::uint64_t offered) {
  if (!last_) last_ = {.time = now, .offered = offered};
  if (elapsed(last_->time, now) < kShortestWindow || offered < last_->offered) return;
  const Window window{.nanos = static_cast<double>(now - last_->time),
                      .packets = static_cast<double>(offered - last_->offered)};
  last_ = {.time = now, .offered = offered};
  const Window before = std::exchange(latest_, window);
  if (before.nanos == 0) return;
  const double rate = (before.packets + window.packets) / (before.nanos + window.nanos);
  const double change = window.packets / window.nanos - before.packets / before.nanos;
  squared_changes_ += std::pow(change, 2) / (1 / before.nanos + 1 / window.nanos);
  poisson_squared_changes_ += rate;
}

void ArrivalMeter::end_interval(v1::Telemetry& telemetry) {
  if (latest_.nanos != 0) telemetry.set_latest_pps(latest_.packets / latest_.nanos * kSecond);
  if (poisson_squared_changes_ != 0) {
    telemetry.set_arrival_cv2(squared_changes_ / poisson_squared_changes_);
  }
  squared_changes_ = poisson_squared_changes_ = 0;
}

}  // namespace flowshift
