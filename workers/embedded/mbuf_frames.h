#pragma once

#include "workers/replay/port.h"

struct rte_mempool;

namespace flowshift::embedded {

// Replay's frames, in the program's mbufs. One that is too long for an mbuf lies on the heap.
class MbufFrames final : public FrameStore {
 public:
  explicit MbufFrames(rte_mempool* pool) : pool_(pool) {}

  std::size_t capacity() const override;
  std::optional<Frame> take(std::size_t length) override;
  const Label& label_of(void* buffer) const override;
  void give_back(void* buffer) override;

 private:
  rte_mempool* pool_;
  std::size_t heap_bytes_ = 0;
};

}  // namespace flowshift::embedded
