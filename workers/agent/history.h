#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "flowshift/v1/worker.pb.h"
#include "workers/base/time.h"

namespace flowshift {

// The recent past, which the worker keeps so that one call shows it even without a controller.
class History {
 public:
  void note_decision(Nanos time, std::string reason) {
    if (decisions_.size() == kDecisions) decisions_.pop_front();
    v1::Decision& decision = decisions_.emplace_back();
    decision.set_time_ns(time);
    decision.set_reason(std::move(reason));
  }

  // A change of chains may start a histogram anew, so no tick from before one is kept.
  void note_tick(const std::shared_ptr<const v1::Telemetry>& tick) {
    if (!newer_ || newer_->revision() != tick->revision()) older_ = newer_ = tick;
    if (tick->time_ns() >= newer_->time_ns() + kPeriod) older_ = std::exchange(newer_, tick);
  }

  void describe(v1::Description& description) const {
    description.mutable_decisions()->Add(decisions_.begin(), decisions_.end());
    if (!decisions_.empty()) description.set_plan_reason(decisions_.back().reason());
    *description.mutable_earlier() = *older_;
  }

 private:
  static constexpr std::size_t kDecisions = 5;
  static constexpr Nanos kPeriod = 5 * kSecond;

  std::deque<v1::Decision> decisions_;
  std::shared_ptr<const v1::Telemetry> older_;
  std::shared_ptr<const v1::Telemetry> newer_;
};

}  // namespace flowshift
