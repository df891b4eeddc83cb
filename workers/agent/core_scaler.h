#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "flowshift/v1/plan.pb.h"
#include "workers/agent/poll_fit.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// The agent's part in the Reflex: it puts threads to sleep once the load fits fewer. It also wakes
// them for a load that passes the plan's utilisation without making packets wait.
class CoreScaler {
 public:
  // The plan has been checked. Without a reflex in it, each thread goes back to its own core.
  void follow(const v1::Plan& plan);
  void step(SharedState& shared_state, Nanos now);
  bool is_enabled() const { return settings_.has_value(); }

 private:
  void begin_window(const SharedState& shared_state, Nanos now);
  void end_window(SharedState& shared_state, double utilisation, std::size_t least, Nanos now);
  // In cores, since the window began. The next begins now.
  double measure_load(const SharedState& shared_state, Nanos now);
  void learn_from_recruitment(double load, double utilisation, Nanos now);
  void set_awake(SharedState& shared_state, std::size_t awake);

  std::optional<v1::Reflex> settings_;
  std::size_t awake_ = 0;  // As it last saw that.
  PollMeter polls_;
  Nanos window_began_ = 0;
  std::uint64_t busy_before_ = 0;
  std::optional<double> load_before_;  // In the window before this one.
  std::size_t too_full_ = 0;           // Windows in a row.
  std::size_t too_few_ = 0;  // Those that were awake at a recruitment, until it has been judged.
  double lowered_utilisation_ = 1;
  Nanos lowered_until_ = 0;
};

}  // namespace flowshift
