#include "workers/replay/arena_frames.h"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "workers/base/poison.h"
#include "workers/sched/topology.h"

namespace flowshift {
namespace {

struct SizeClass {
  std::size_t frame_bytes;
  std::size_t eighths;  // Of the arena.
};

constexpr std::array<SizeClass, 4> kSizeClasses{{{.frame_bytes = 192, .eighths = 2},
                                                 {.frame_bytes = 1600, .eighths = 4},
                                                 {.frame_bytes = 16'384, .eighths = 1},
                                                 {.frame_bytes = kMaxFrameBytes, .eighths = 1}}};
// A replay waits for a buffer, and each costs room in every core's ring of departures.
constexpr std::size_t kMostReplayArena = 128 * kMebibyte;

// A BufferDescriptor, if any, is on the next line.
struct ArenaHeader {
  FrameStore::Label label;
  std::uint32_t arena_pool;
  std::uint32_t slot;
};

}  // namespace

ArenaFrames::ArenaFrames(ArenaConfig arena, Metadata metadata, Machine machine)
    : arena_config_(std::move(arena)), metadata_(metadata), machine_(std::move(machine)) {
  arena_config_.bytes = std::min(arena_config_.bytes, kMostReplayArena);
}

void ArenaFrames::prepare(const Config& config) {
  const std::size_t header_bytes = metadata_ == Metadata::kExchange
                                       ? sizeof(ArenaHeader)
                                       : kCacheLine + sizeof(BufferDescriptor);
  pools_.clear();
  Arena& arena =
      arena_.emplace(arena_config_, cpus_of(config.cores, config.scheduling.placement), machine_);
  for (const SizeClass& size : kSizeClasses) {
    pools_.push_back(arena.cut(arena.size() / 8 * size.eighths,
                               {.header_bytes = header_bytes, .frame_bytes = size.frame_bytes}));
  }
}

std::vector<std::string> ArenaFrames::warnings() const {
  return arena_ ? arena_->warnings() : std::vector<std::string>();
}

std::size_t ArenaFrames::capacity() const {
  std::size_t frames = 0;
  for (const ArenaPool& arena_pool : pools_) frames += arena_pool.capacity();
  return frames;
}

std::optional<FrameStore::Frame> ArenaFrames::take(std::size_t length) {
  std::uint32_t index = 0;
  while (kSizeClasses[index].frame_bytes < length) ++index;
  ArenaPool& arena_pool = pools_[index];
  const auto slot = arena_pool.take();
  if (!slot) return std::nullopt;
  auto* header = new (arena_pool.header(*slot)) ArenaHeader{.arena_pool = index, .slot = *slot};
  std::uint8_t* data = arena_pool.frame(*slot, reader_);
  // So that AddressSanitizer sees a read past the packet, and not only one past the buffer.
  poison(data + length, kSizeClasses[index].frame_bytes - length);
  return Frame{.buffer = header, .data = data, .label = &header->label};
}

const FrameStore::Label& ArenaFrames::label_of(void* buffer) const {
  return static_cast<ArenaHeader*>(buffer)->label;
}

void ArenaFrames::give_back(void* buffer) {
  const auto* header = static_cast<ArenaHeader*>(buffer);
  ArenaPool& arena_pool = pools_[header->arena_pool];
  unpoison(buffer, arena_pool.buffer_bytes());
  arena_pool.give_back(header->slot);
}

BufferDescriptor* ArenaFrames::descriptor_of(void* buffer) const {
  return reinterpret_cast<BufferDescriptor*>(static_cast<std::byte*>(buffer) + kCacheLine);
}

}  // namespace flowshift
