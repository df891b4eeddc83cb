#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workers/memory/arena_pages.h"
#include "workers/memory/arena_pool.h"

namespace flowshift {

// The memory of a host's packet buffers: mapped once, resident from the start, and cut into pools.
class Arena {
 public:
  // `cpus` has the CPU of each core that receives, and is empty if they are not pinned. Throws
  // std::invalid_argument.
  Arena(const ArenaConfig& config, std::span<const unsigned> cpus, const Machine& machine = {});

  std::size_t size() const { return pages_.memory().size(); }
  // How the arena differs from what the configuration asks for, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // From the next `bytes` that no pool has yet. The arena must outlast it.
  ArenaPool cut(std::size_t bytes, ArenaPool::Shape shape);

 private:
  ArenaPages pages_;
  std::span<std::byte> uncut_;
  std::optional<CacheSlices> slices_;
  std::vector<std::string> warnings_;
};

}  // namespace flowshift
