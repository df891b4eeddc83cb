#pragma once

#include <cstdint>
#include <optional>

#include "flowshift/v1/telemetry.pb.h"
#include "workers/base/time.h"

namespace flowshift {

// How bursty arrivals are, from their counts in windows of a few milliseconds. No port stamps
// single packets, and for a busy queue the variance of counts is what matters anyway.
class ArrivalMeter {
 public:
  // `offered` is a running total.
  void observe(Nanos now, std::uint64_t offered);
  void end_interval(v1::Telemetry& telemetry);

 private:
  struct Reading {
    Nanos time;
    std::uint64_t offered;
  };
  struct Window {
    double nanos = 0;
    double packets = 0;
  };

  std::optional<Reading> last_;
  Window latest_;
  double squared_changes_ = 0;
  double poisson_squared_changes_ = 0;
};

}  // namespace flowshift
