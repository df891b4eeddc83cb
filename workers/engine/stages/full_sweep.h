#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "workers/base/reservation.h"
#include "workers/base/time.h"

namespace flowshift {

// A replay's results must not depend on how fast the cores run. So its host stops the input now and
// then, and asks for this: once the packets inside have left, every idle flow is ended.
class alignas(kCacheLine) FullSweep {
 public:
  // For the host, while none is running. It has delivered so many packets since the start, and
  // delivers no more until this has finished.
  void request(Nanos flow_time, std::uint64_t delivered, std::size_t shards) {
    flow_time_.store(flow_time);
    delivered_.store(delivered);
    shards_left_.store(shards);
    ++round_;
  }
  bool is_running() const { return shards_left_.load() != 0; }

  // For cores. flow_time() and delivered() do not change while the calling core has a shard that
  // this round has not swept.
  std::uint64_t round() const { return round_.load(); }
  Nanos flow_time() const { return flow_time_.load(); }
  std::uint64_t delivered() const { return delivered_.load(); }
  // True for the round's last shard.
  bool finish_shard() { return --shards_left_ == 0; }

 private:
  std::atomic<std::size_t> shards_left_{0};
  std::atomic<std::uint64_t> round_{0};
  std::atomic<Nanos> flow_time_{0};
  std::atomic<std::uint64_t> delivered_{0};
};

}  // namespace flowshift
