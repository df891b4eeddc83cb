#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <utility>

#include "workers/base/reservation.h"
#include "workers/memory/arena_pool.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Packet buffers that one core takes, and any core gives back.
class BufferPool {
 public:
  struct alignas(kCacheLine) Buffer {
    BufferPool* home;
    Buffer* next_free;
    std::uint32_t slot;  // In the arena pool, if any.
    std::uint16_t gap;   // Between this line and the frame.
    bool is_segment;     // Of a frame that the kernel gave as a large one.

    std::uint8_t* data() { return reinterpret_cast<std::uint8_t*>(this + 1) + gap; }
  };
  // The rest of that line is headroom.
  static constexpr std::size_t kHeaderBytes = offsetof(Buffer, is_segment) + 2;
  static_assert(kHeaderBytes + kHeadroom <= sizeof(Buffer));

  // In memory of its own, which is used only as far as buffers have been out at once.
  BufferPool(std::size_t capacity, std::size_t buffer_bytes)
      : stride_(sizeof(Buffer) + round_up(buffer_bytes, kCacheLine)),
        capacity_(capacity),
        memory_(std::in_place, capacity * stride_) {}

  // In an arena's pool, with frames placed for `core`.
  BufferPool(ArenaPool arena_pool, std::size_t core)
      : capacity_(arena_pool.capacity()), arena_pool_(std::move(arena_pool)), core_(core) {}

  std::size_t capacity() const { return capacity_; }

  // Null if all are out.
  Buffer* take() {
    if (arena_pool_) return take_from(*arena_pool_);
    // Taking the whole list leaves no room for the ABA problem.
    if (free_ == nullptr) free_ = returned_.exchange(nullptr, std::memory_order_acquire);
    if (free_ != nullptr) return std::exchange(free_, free_->next_free);
    if (!memory_ || made_ == capacity_) return nullptr;
    return new (memory_->data() + made_++ * stride_) Buffer{.home = this};
  }

  // Call it on the caller's own pool, wherever the buffer came from.
  void give_back(Buffer* buffer) {
    if (buffer->home == this) {
      if (arena_pool_) {
        arena_pool_->give_back(buffer->slot);
      } else {
        buffer->next_free = std::exchange(free_, buffer);
      }
      return;
    }
    std::atomic<Buffer*>& returned = buffer->home->returned_;
    buffer->next_free = returned.load(std::memory_order_relaxed);
    while (!returned.compare_exchange_weak(buffer->next_free, buffer, std::memory_order_release,
                                           std::memory_order_relaxed)) {
    }
  }

  // Any thread. Whether its arena pool has ever had no buffer to give.
  bool has_run_out() const { return has_run_out_.load(std::memory_order_relaxed); }

  // Only while no core runs.
  std::size_t buffers_out() const {
    std::size_t out = arena_pool_ ? arena_pool_->buffers_out() : made_;
    for (const Buffer* buffer : {free_, returned_.load(std::memory_order_acquire)}) {
      for (; buffer != nullptr && out != 0; buffer = buffer->next_free) --out;
    }
    return out;
  }

 private:
  // Other cores write that list's line, so looking each time would cost a cache miss each time.
  static constexpr std::size_t kTakesBetweenCollections = 64;

  Buffer* take_from(ArenaPool& arena_pool) {
    if (++takes_ % kTakesBetweenCollections == 0 || arena_pool.buffers_out() == capacity_) {
      const Buffer* buffer = returned_.exchange(nullptr, std::memory_order_acquire);
      for (; buffer != nullptr; buffer = buffer->next_free) arena_pool.give_back(buffer->slot);
    }
    const auto slot = arena_pool.take();
    if (!slot) {
      has_run_out_.store(true, std::memory_order_relaxed);
      return nullptr;
    }
    const auto gap =
        static_cast<std::uint16_t>(arena_pool.lines_skipped(*slot, core_) * kCacheLine);
    return new (arena_pool.header(*slot)) Buffer{.home = this, .slot = *slot, .gap = gap};
  }

  std::size_t stride_ = 0;
  std::size_t capacity_;
  std::optional<Reservation> memory_;
  std::size_t made_ = 0;
  Buffer* free_ = nullptr;

  std::optional<ArenaPool> arena_pool_;
  std::size_t core_ = 0;
  std::size_t takes_ = 0;

  alignas(kCacheLine) std::atomic<Buffer*> returned_{nullptr};
  std::atomic<bool> has_run_out_{false};
};

}  // namespace flowshift
