#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "workers/engine/shared_state.h"

namespace flowshift {

// Back-pressure for one reader: it leaves packets in their port while the engine holds too many.
// One limit over the whole engine cannot deadlock, as cores that wait for each other's rings could.
// SharedState sizes the rings and holds so that they never fill under it.
class Throttle {
 public:
  explicit Throttle(const SharedState& shared_state) : shared_state_(&shared_state) {}

  // Whether a batch may be read. Other cores' counters are asked only when the credit is used up.
  bool is_open() {
    if (credit_ == 0) {
      const std::size_t cores = shared_state_->config.planned_cores();
      const std::size_t window = shared_state_->config.window;
      credit_ = (window - std::min(shared_state_->packets_inside(), window) + cores - 1) / cores;
    }
    return credit_ != 0;
  }
  void spend(std::size_t packets) { credit_ -= std::min(credit_, packets); }
  bool has_credit() const { return credit_ != 0; }

 private:
  const SharedState* shared_state_;
  std::size_t credit_ = 0;
};

}  // namespace flowshift
