#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "workers/live/kernel/buffer_pool.h"
#include "workers/memory/arena.h"
#include "workers/nf/config.h"

namespace flowshift {

// The buffers of a driver that copies frames in: a pool for each core, in an arena if one is set.
class CorePools {
 public:
  explicit CorePools(ArenaConfig arena) : arena_config_(std::move(arena)) {}

  // Throws std::invalid_argument.
  void open(const Config& config, std::size_t frame_bytes);
  // Returns how many buffers never came back.
  std::size_t close();

  std::deque<BufferPool>& all() { return pools_; }
  // See Driver::release().
  void release(CoreId core, const Packet& packet) {
    pools_[core].give_back(static_cast<BufferPool::Buffer*>(packet.buffer));
  }
  // For the control thread.
  std::vector<std::string> warnings() const;

 private:
  void open_arena(const Config& config, std::size_t frame_bytes);

  ArenaConfig arena_config_;
  std::optional<Arena> arena_;
  std::deque<BufferPool> pools_;
};

}  // namespace flowshift
