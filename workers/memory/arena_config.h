#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "workers/base/reservation.h"

namespace flowshift {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
constexpr std::size_t kSmallPageBytes = 4096;

// Each falls back on the next.
enum class PageKind : std::uint8_t { kHugetlb, kTransparent, kSmall };

// `worker.arena`; docs/ports.md describes each field.
struct ArenaConfig {
  std::size_t bytes = 0;  // 0 means that the host keeps its own pools.
  PageKind pages = PageKind::kTransparent;
  std::string slice_aware;  // Empty, "auto" or the name of a SliceProfile.
};

}  // namespace flowshift
