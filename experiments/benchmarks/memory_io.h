#pragma once

#include <array>
#include <span>

#include "workers/engine/io.h"
#include "workers/tools/rig/workload.h"

namespace flowshift::benchmarks {

// One core's port and clock, for a benchmark that polls the core itself.
class MemoryIo : public Io {
 public:
  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    const std::size_t count = std::min(packets.size(), waiting_.size());
    for (std::size_t i = 0; i < count; ++i) {
      buffers_[i] = waiting_[i];
      packets[i] = {.data = buffers_[i].data(),
                    .arrival = clock_,
                    .length = sizeof(SmallFrame),
                    .wire_length = sizeof(SmallFrame)};
    }
    waiting_ = waiting_.subspan(count);
    return count;
  }
  std::size_t transmit(const TxBatch& packets) override { return packets.size(); }
  Nanos now() override { return clock_; }
  Nanos next_arrival(QueueId /*queue*/) override { return 0; }
  void spend(Nanos /*duration*/) override {}
  void wake() override {}

 protected:
  Nanos clock_ = 0;
  std::span<const SmallFrame> waiting_;

 private:
  std::array<SmallFrame, kBatch> buffers_{};
};

}  // namespace flowshift::benchmarks
