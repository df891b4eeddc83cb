#include "workers/main/frame_pools.h"

#include <fmt/core.h>
#include <rte_errno.h>
#include <rte_mempool.h>

#include <algorithm>
#include <stdexcept>

#include "workers/base/poison.h"

namespace flowshift {
namespace {

constexpr unsigned kTakesAhead = 16;

// Cores read this line only for a flow's first packet, and for logs.
struct alignas(kCacheLine) FrameHeader {
  FrameStore::Label label;
  std::size_t pool;
  std::array<std::uint8_t, kHeadroom> headroom;
};

}  // namespace

FramePools::FramePools(Metadata metadata)
    : header_bytes_(sizeof(FrameHeader) +
                    (metadata == Metadata::kExchange ? 0 : sizeof(BufferDescriptor))),
      pools_{{{.frame_bytes = 192, .frames = 32'767},
              {.frame_bytes = 1600, .frames = 32'767},
              {.frame_bytes = 16'384, .frames = 1023},
              {.frame_bytes = round_up(kMaxFrameBytes, kCacheLine), .frames = 63}}} {
  for (Pool& pool : pools_) {
    pool.memory = rte_mempool_create(
        fmt::format("frames-{}", pool.frame_bytes).c_str(), pool.frames,
        header_bytes_ + pool.frame_bytes, 0, 0, nullptr, nullptr, nullptr, nullptr, SOCKET_ID_ANY,
        RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    pool.cache = rte_mempool_cache_create(
        std::min<unsigned>(RTE_MEMPOOL_CACHE_MAX_SIZE, pool.frames / 8), SOCKET_ID_ANY);
    if (pool.memory == nullptr || pool.cache == nullptr) {
      throw std::runtime_error(
          fmt::format("cannot make packet buffers: {}", rte_strerror(rte_errno)));
    }
  }
}

FramePools::~FramePools() {
  for (const Pool& pool : pools_) {
    rte_mempool_cache_free(pool.cache);
    rte_mempool_free(pool.memory);
  }
}

std::size_t FramePools::capacity() const {
  std::size_t frames = 0;
  for (const Pool& pool : pools_) frames += pool.frames;
  return frames;
}

std::optional<FrameStore::Frame> FramePools::take(std::size_t length) {
  std::size_t index = 0;
  while (pools_[index].frame_bytes < length) ++index;
  const Pool& pool = pools_[index];
  void* buffer = nullptr;
  if (rte_mempool_generic_get(pool.memory, &buffer, 1, pool.cache) != 0) return std::nullopt;
  // A buffer was last in some core's cache, so start on one that a later call will take.
  if (pool.cache->len > kTakesAhead) {
    auto* later = static_cast<FrameHeader*>(pool.cache->objs[pool.cache->len - kTakesAhead]);
    __builtin_prefetch(later, 1);
    __builtin_prefetch(data_of(later), 1);
  }
  auto* header = static_cast<FrameHeader*>(buffer);
  header->pool = index;
  // So that AddressSanitizer sees a read past the packet, and not only one past the buffer.
  poison(data_of(header) + length, pool.frame_bytes - length);
  return Frame{.buffer = buffer, .data = data_of(header), .label = &header->label};
}

std::uint8_t* FramePools::data_of(void* buffer) const {
  return static_cast<std::uint8_t*>(buffer) + header_bytes_;
}

BufferDescriptor* FramePools::descriptor_of(void* buffer) const {
  return reinterpret_cast<BufferDescriptor*>(static_cast<FrameHeader*>(buffer) + 1);
}

const FrameStore::Label& FramePools::label_of(void* buffer) const {
  return static_cast<FrameHeader*>(buffer)->label;
}

void FramePools::give_back(void* buffer) {
  auto* header = static_cast<FrameHeader*>(buffer);
  const Pool& pool = pools_[header->pool];
  unpoison(data_of(header), pool.frame_bytes);
  rte_mempool_generic_put(pool.memory, &buffer, 1, pool.cache);
}

}  // namespace flowshift
