#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "workers/engine/fabric.h"

namespace flowshift {

// Back-pressure for one reader: it leaves packets in their port while the engine holds too many.
// One limit over the whole engine cannot deadlock, as cores that wait for each other's rings could.
// Fabric sizes the rings and holds so that they never fill under it.
class Throttle {
 public:
  explicit Throttle(const Fabric& fabric) : fabric_(&fabric) {}

  // Whether a batch may be read. Other cores' counters are asked only when the credit is used up.
  bool is_open() {
    if (credit_ == 0) {
      const std::size_t cores = fabric_->config.cores;
      const std::size_t window = fabric_->config.window;
      credit_ = (window - std::min(inside(), window) + cores - 1) / cores;
    }
    return credit_ != 0;
  }
  void spend(std::size_t packets) { credit_ -= std::min(credit_, packets); }
  bool has_credit() const { return credit_ != 0; }

 private:
  std::uint64_t inside() const {
    std::uint64_t gone = 0;
    for (const CoreId core : core_ids(fabric_->config.cores)) {
      const CoreStats& stats = fabric_->station(core).stats;
      gone += stats.packets_out.get() + stats.dropped.get();
    }
    std::uint64_t come = 0;
    for (std::size_t queue = 0; queue < fabric_->queue_count(); ++queue) {
      come += fabric_->queue(queue).packets.get();
    }
    return come - std::min(gone, come);
  }

  const Fabric* fabric_;
  std::size_t credit_ = 0;
};

}  // namespace flowshift
