// Memory for the bytes that a flow keeps between packets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "modules/ids/text.h"
#include "workers/base/number_pool.h"
#include "workers/base/poison.h"
#include "workers/base/reservation.h"

namespace flowshift::ids {

// Flow state: zeroed at first, and it must be cleared.
struct Buffer {
  bool empty() const { return size == 0; }

  std::uint32_t block : 29;  // Counts from 1.
  std::uint32_t size_class : 3;
  std::uint32_t size;
};

// Shared by all cores, and lock-free. Each size of block has an equal share of the memory, so that
// a flood of one size cannot starve the others. A block takes memory only once it has been used.
class BufferPool {
 public:
  static constexpr std::array<std::uint32_t, 5> kSizes{128, 512, 2048, 8192, 65536};
  static constexpr std::uint32_t kSmallest = kSizes.front();
  static constexpr std::uint32_t kLargest = kSizes.back();

  explicit BufferPool(std::size_t bytes);

 private:
  friend class Buffers;

  struct Blocks {
    Blocks(std::size_t count, std::size_t size)
        : memory(count * size), numbers(count), block_size(size) {}
    Blocks(const Blocks&) = delete;
    Blocks& operator=(const Blocks&) = delete;
    ~Blocks() { unpoison(memory.data(), numbers.ever_used() * block_size); }

    Reservation memory;
    NumberPool numbers;
    std::size_t block_size;
  };

  std::deque<Blocks> classes_;
};

// One core's use of the pool. It keeps a few free blocks, so that cores seldom meet.
class Buffers {
 public:
  explicit Buffers(BufferPool& pool);

  char* data(const Buffer& buffer) const {
    if (buffer.block == 0) return nullptr;
    const std::size_t size = BufferPool::kSizes[buffer.size_class];
    return caches_[buffer.size_class].memory + (buffer.block - 1) * size;
  }
  Text text(const Buffer& buffer) const { return {data(buffer), buffer.size}; }
  template <typename Item>
  std::span<Item> items(const Buffer& buffer) const {
    return {reinterpret_cast<Item*>(data(buffer)), buffer.size / sizeof(Item)};
  }

  // These are false, and change nothing, if there is no block that large.
  bool append(Buffer& buffer, Text text);
  // `text` may be part of the buffer, which moves to a smaller block if that would do.
  bool assign(Buffer& buffer, Text text);
  // `size` zeros, in a block with room for `capacity`. The buffer must be empty.
  bool allocate(Buffer& buffer, std::size_t capacity, std::size_t size);

  void erase(Buffer& buffer, std::size_t start, std::size_t count);
  void clear(Buffer& buffer) {
    if (buffer.block != 0) give_back(buffer);
  }

  // Blocks that this core has taken, less those that it has given back.
  std::int64_t bytes_lent() const { return bytes_lent_.load(std::memory_order_relaxed); }

 private:
  struct Cache {
    char* memory;
    NumberPool* numbers;
    std::uint32_t count;
    std::array<std::uint32_t, 11> free;
  };

  Buffer take(std::size_t size);
  void give_back(Buffer& buffer);
  void note_lent(std::int64_t bytes) {
    bytes_lent_.store(bytes_lent() + bytes, std::memory_order_relaxed);
  }

  std::array<Cache, BufferPool::kSizes.size()> caches_{};
  std::atomic<std::int64_t> bytes_lent_{0};
};

template <typename Item>
Text bytes_of_items(std::span<Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}
template <typename Item>
Text bytes_of_item(const Item& item) {
  return bytes_of_items(std::span(&item, 1));
}

}  // namespace flowshift::ids
