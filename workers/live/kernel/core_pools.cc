#include "workers/live/kernel/core_pools.h"

#include <fmt/core.h>

#include <algorithm>

#include "workers/nf/types.h"
#include "workers/sched/topology.h"

namespace flowshift {

void CorePools::open(const Config& config, std::size_t frame_bytes) {
  close();
  if (arena_config_.bytes != 0) open_arena(config, frame_bytes);
  // Enough for one core's packets to fill a hold buffer and a ring to each core.
  const std::size_t buffers = config.hold_size + (config.cores + 1) * config.ring_size;
  while (pools_.size() < config.cores) pools_.emplace_back(buffers, frame_bytes);
}

// Tasks receive nothing, so they get no share.
void CorePools::open_arena(const Config& config, std::size_t frame_bytes) {
  const std::size_t readers = config.planned_cores();
  Arena& arena = arena_.emplace(arena_config_, cpus_of(readers, config.scheduling.placement));
  for (const CoreId core : core_ids(readers)) {
    ArenaPool arena_pool =
        arena.cut(arena.size() / readers,
                  {.header_bytes = BufferPool::kHeaderBytes, .frame_bytes = frame_bytes});
    if (arena_pool.capacity() < config.batch) {
      throw ConfigError(ConfigPath() / "worker" / "arena" / "size",
                        fmt::format("is too small: each of the {} cores would get {} buffers, and "
                                    "needs at least a batch of {}",
                                    readers, arena_pool.capacity(), config.batch));
    }
    pools_.emplace_back(std::move(arena_pool), core);
  }
}

std::size_t CorePools::close() {
  std::size_t lost = 0;
  for (const BufferPool& pool : pools_) lost += pool.buffers_out();
  pools_.clear();
  arena_.reset();
  return lost;
}

std::vector<std::string> CorePools::warnings() const {
  if (!arena_) return {};
  std::vector<std::string> lines = arena_->warnings();
  if (std::ranges::any_of(pools_, &BufferPool::has_run_out)) {
    lines.push_back(fmt::format(
        "worker.arena.size: a core had all its {} buffers in use, and dropped frames as "
        "rx_queue_full; make the arena larger",
        pools_.front().capacity()));
  }
  return lines;
}

}  // namespace flowshift
