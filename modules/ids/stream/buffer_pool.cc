#include "modules/ids/stream/buffer_pool.h"

#include <cstring>
#include <utility>

#include "workers/base/poison.h"

namespace flowshift::ids {
namespace {

std::size_t class_for(std::size_t size) {
  return std::ranges::lower_bound(BufferPool::kSizes, size) - BufferPool::kSizes.begin();
}

std::size_t capacity_of(const Buffer& buffer) {
  return buffer.block == 0 ? 0 : BufferPool::kSizes[buffer.size_class];
}

}  // namespace

BufferPool::BufferPool(std::size_t bytes) {
  for (const std::size_t size : kSizes) {
    classes_.emplace_back(std::max<std::size_t>(bytes / kSizes.size() / size, 1), size);
  }
}

Buffers::Buffers(BufferPool& pool) {
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    BufferPool::Blocks& blocks = pool.classes_[i];
    caches_[i] = {.memory = blocks.memory.data<char>(), .numbers = &blocks.numbers};
  }
}

bool Buffers::append(Buffer& buffer, Text text) {
  if (text.empty()) return true;
  if (buffer.size + text.size() > capacity_of(buffer)) {
    Buffer larger = take(buffer.size + text.size());
    if (larger.block == 0) return false;
    larger.size = this->text(buffer).copy(data(larger), buffer.size);
    clear(buffer);
    buffer = larger;
  }
  buffer.size += text.copy(data(buffer) + buffer.size, text.size());
  return true;
}

bool Buffers::assign(Buffer& buffer, Text text) {
  if (text.empty()) {
    clear(buffer);
    return true;
  }
  const bool is_right = buffer.block != 0 && buffer.size_class == class_for(text.size());
  if (Buffer other = is_right ? Buffer{} : take(text.size()); other.block != 0) {
    other.size = text.copy(data(other), text.size());
    clear(buffer);
    buffer = other;
    return true;
  }
  if (text.size() > capacity_of(buffer)) return false;
  std::memmove(data(buffer), text.data(), text.size());
  buffer.size = text.size();
  return true;
}

bool Buffers::allocate(Buffer& buffer, std::size_t capacity, std::size_t size) {
  buffer = take(capacity);
  if (buffer.block == 0) return false;
  buffer.size = size;
  std::fill_n(data(buffer), size, 0);
  return true;
}

void Buffers::erase(Buffer& buffer, std::size_t start, std::size_t count) {
  if (count == 0) return;
  buffer.size -= count;
  std::memmove(data(buffer) + start, data(buffer) + start + count, buffer.size - start);
  if (buffer.empty()) clear(buffer);
}

Buffer Buffers::take(std::size_t size) {
  const std::size_t size_class = class_for(size);
  if (size_class == caches_.size()) return {};
  Cache& cache = caches_[size_class];
  const auto number = cache.count != 0 ? cache.free[--cache.count] : cache.numbers->take();
  if (!number) return {};
  const Buffer buffer{.block = *number + 1, .size_class = static_cast<std::uint32_t>(size_class)};
  note_lent(BufferPool::kSizes[size_class]);
  unpoison(data(buffer), capacity_of(buffer));
  return buffer;
}

void Buffers::give_back(Buffer& buffer) {
  poison(data(buffer), capacity_of(buffer));
  note_lent(-std::int64_t{BufferPool::kSizes[buffer.size_class]});
  Cache& cache = caches_[buffer.size_class];
  if (cache.count < cache.free.size()) {
    cache.free[cache.count++] = buffer.block - 1;
  } else {
    cache.numbers->give_back(buffer.block - 1);
  }
  buffer = {};
}

}  // namespace flowshift::ids
