#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "workers/base/counter.h"
#include "workers/engine/shared_state.h"

namespace flowshift {

// When a replayed packet came, on the two clocks that do not depend on the machine.
struct PacketTime {
  Nanos timestamp = 0;  // The trace's, since the Unix epoch.
  Nanos flow_time = 0;  // See Io::flow_time(). It never decreases.
};

// Keeps a replay's time, and has the engine end idle flows at fixed points of the input. A replay
// that is not paced stops for that once in each sweep period. A paced one sweeps as it goes, and
// fully only at its end.
//
// One thread at a time calls it, but any may read the two clocks.
class ReplayClock {
 public:
  void start(SharedState& shared_state) {
    shared_state_ = &shared_state;
    next_sweep_ =
        shared_state.config.sweeps_in_steps() ? shared_state.chains.sweep_period() : kNever;
  }

  Nanos flow_time() const { return flow_time_.get(); }
  Nanos time_of_day() const { return time_of_day_.get(); }

  // Whether a packet with that flow time may be delivered now.
  bool admits(Nanos time) const { return time < next_sweep_ && !is_sweeping(); }
  bool is_sweeping() const {
    return shared_state_ != nullptr && shared_state_->full_sweep.is_running();
  }

  void note_delivered(PacketTime time) {
    flow_time_.set(std::max(flow_time(), time.flow_time));
    time_of_day_.set(time.timestamp);
  }

  // In a paced replay that has run for `duration`, and whose next packet is not due yet.
  void wait_for(PacketTime next, Nanos duration) {
    const double reached =
        static_cast<double>(duration) * shared_state_->config.replay_speed.value_or(1);
    if (reached <= static_cast<double>(flow_time()) ||
        reached >= static_cast<double>(next.flow_time)) {
      return;
    }
    flow_time_.set(static_cast<Nanos>(reached));
    time_of_day_.set(
        std::max(time_of_day(), elapsed(next.flow_time - flow_time(), next.timestamp)));
  }

  // For a packet that is not admitted, once all the packets before it have been delivered.
  void sweep_before(PacketTime next, std::uint64_t delivered) {
    if (is_sweeping() || admits(next.flow_time)) return;
    note_delivered(next);
    next_sweep_ = next.flow_time + shared_state_->chains.sweep_period();
    sweep(delivered);
  }

  // Once the last packet has been delivered. Call it until has_finished().
  void finish(std::uint64_t delivered) {
    if (is_sweeping() || std::exchange(is_finishing_, true)) return;
    if (shared_state_->config.replay_speed &&
        flow_time() > shared_state_->chains.shortest_timeout()) {
      sweep(delivered);
    }
  }
  bool is_finishing() const { return is_finishing_; }
  bool has_finished() const { return is_finishing_ && !is_sweeping(); }

 private:
  void sweep(std::uint64_t delivered) {
    shared_state_->full_sweep.request(flow_time(), delivered, shared_state_->config.shards);
    shared_state_->wake_planned_cores();
  }

  SharedState* shared_state_ = nullptr;
  Nanos next_sweep_ = kNever;
  bool is_finishing_ = false;
  Counter flow_time_;
  Counter time_of_day_;
};

}  // namespace flowshift
