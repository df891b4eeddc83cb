#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "workers/base/counter.h"
#include "workers/live/kernel/buffer_pool.h"
#include "workers/live/pipe/pipe_file.h"
#include "workers/live/port.h"

namespace flowshift {

// A `pipe` port. Each core writes a pipe of its own, and the peer's pipes form one receive queue.
// Frames are copied into the core's pool at once, so that one held in a hand-off stops no pipe.
class PipePort final : public Port {
 public:
  static constexpr std::size_t kMtu = 1500;
  static constexpr std::size_t kLongestFrame = kMtu + 18;  // With a header and a VLAN tag.

  // There is a pool for each core.
  PipePort(PortConfig config, const PipeFile& file, std::deque<BufferPool>& pools);

  std::size_t queue_count() const override { return 1; }
  std::size_t queue_depth() const override { return Pipes::kCount * slots_; }
  std::size_t mtu() const override { return kMtu; }

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId /*queue*/) override { return reader_.backlog(); }
  std::size_t transmit(CoreId core, Batch packets) override;
  std::size_t transmit_copies(CoreId core, Batch packets) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override {
    return writers_[core].unread() <= recent;
  }

  Losses losses(QueueId queue) override;
  std::vector<std::string> warnings() const override;

 private:
  // False if the frame is dropped, which is then counted.
  bool copy_in(CoreId core, const PipeFrame& frame, Nanos now, Packet& packet);

  std::size_t slots_;
  std::deque<BufferPool>* pools_;
  std::vector<PipeWriter> writers_;

  // Written by the queue's reader.
  PipeReader reader_;
  std::uint64_t received_ = 0;
  Counter too_long_;
  Counter without_buffer_;
  Counter broken_;
};

}  // namespace flowshift
