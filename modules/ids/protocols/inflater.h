// Decompresses a body with zlib, whose state lies in one block of the pool.
#pragma once

#include <optional>
#include <span>

#include "modules/ids/stream/buffer_pool.h"

namespace flowshift::ids {

// Flow state: zeroed at first, and it must be cleared.
class Inflater {
 public:
  // Whether gzip or zlib could begin with it.
  static bool begins_wrapper(char byte) {
    return byte == '\x1f' || (static_cast<std::uint8_t>(byte) & 0x8fU) == 8;
  }

  bool is_open() const { return !block_.empty(); }
  // For gzip, zlib or bare deflate, as `first_byte` shows. False if the pool is empty.
  bool open(char first_byte, Buffers& buffers);
  void clear(Buffers& buffers) { buffers.clear(block_); }

  // Takes from `input`, and returns how much of `output` it filled. Nothing if the data is damaged.
  // A body may be several gzip members, one after another.
  std::optional<std::size_t> inflate(Text& input, std::span<char> output, Buffers& buffers);

 private:
  Buffer block_;
};

}  // namespace flowshift::ids
