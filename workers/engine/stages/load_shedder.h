#pragma once

#include <cstdint>

#include "workers/engine/slow_path/executor.h"

namespace flowshift {

// Keeps priority packets alive behind chains that are too cheap for the class queue. An input that
// overflows drops both classes alike, so just before it does, the core drops regular packets
// instead. It drops each before the first step that is costly: opening, the chain, or sending.
class LoadShedder {
 public:
  LoadShedder(const Config& config, Executor& executor)
      : is_enabled_(config.serves_priority_first() && !config.lossless && !config.backpressure),
        is_sending_costly_(config.sends_by_system_call),
        executor_(&executor) {}

  bool is_enabled() const { return is_enabled_; }

  // Around a burst from such an input. One in eight runs whole, so that regular traffic goes on
  // whatever the load.
  void begin_overloaded_burst() {
    is_shedding_ = is_enabled_ && executor_->are_chains_cheap() && ++bursts_ % 8 != 0;
    executor_->transmitter().send_only_priority(is_shedding_ && is_sending_costly_);
  }
  void end_burst() {
    if (!is_shedding_) return;
    is_shedding_ = false;
    executor_->transmitter().send_only_priority(false);
  }

  // While true, no regular flow is opened.
  bool is_shedding() const { return is_shedding_; }

  // Drops the regular packets that have been looked up, and leaves their `flow` null. False if
  // their chains cost so little that it would gain nothing.
  bool shed(Batch packets) const {
    if (!is_sending_costly_ && executor_->sampler().typical_cost() < kCheapestChain) return false;
    for (Packet* packet : packets) {
      if (packet->flow == nullptr || packet->priority) continue;
      executor_->transmitter().drop(*packet, Verdict::kShed);
      packet->flow = nullptr;
    }
    return true;
  }

 private:
  // About twice what it takes to receive a packet and look it up.
  static constexpr Nanos kCheapestChain = 100;

  bool is_enabled_;
  bool is_sending_costly_;
  bool is_shedding_ = false;
  std::uint8_t bursts_ = 0;
  Executor* executor_;
};

}  // namespace flowshift
