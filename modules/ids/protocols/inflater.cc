#include "modules/ids/protocols/inflater.h"

#include <zlib.h>

namespace flowshift::ids {
namespace {

// zlib's own state and its window follow.
struct alignas(kCacheLine) InflaterHeader {
  z_stream stream;
  std::size_t used;
};

void* allocate_in_block(void* block, unsigned count, unsigned size) {
  InflaterHeader& header = *static_cast<InflaterHeader*>(block);
  const std::size_t bytes = round_up(std::size_t{count} * size, kCacheLine);
  if (header.used + bytes > BufferPool::kLargest) return nullptr;
  return static_cast<char*>(block) + std::exchange(header.used, header.used + bytes);
}

}  // namespace

bool Inflater::open(char first_byte, Buffers& buffers) {
  if (!buffers.allocate(block_, BufferPool::kLargest, sizeof(InflaterHeader))) return false;
  InflaterHeader& header = buffers.items<InflaterHeader>(block_).front();
  header.used = sizeof(InflaterHeader);
  header.stream.zalloc = allocate_in_block;
  header.stream.zfree = [](void* /*block*/, void* /*memory*/) {};
  header.stream.opaque = &header;
  const int window_bits = begins_wrapper(first_byte) ? MAX_WBITS + 32 : -MAX_WBITS;
  if (inflateInit2(&header.stream, window_bits) != Z_OK) {
    clear(buffers);
    return false;
  }
  // A client shows what comes before a wrong checksum, so rules must see it too.
  inflateValidate(&header.stream, 0);
  return true;
}

std::optional<std::size_t> Inflater::inflate(Text& input, std::span<char> output,
                                             Buffers& buffers) {
  z_stream& stream = buffers.items<InflaterHeader>(block_).front().stream;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): zlib only reads it.
  stream.next_in = const_cast<Bytef*>(as_bytes(input).data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = output.size();
  const int status = ::inflate(&stream, Z_NO_FLUSH);
  const std::size_t filled = output.size() - stream.avail_out;
  if (status == Z_STREAM_END) {
    inflateReset(&stream);
  } else if (status != Z_OK && status != Z_BUF_ERROR && filled == 0) {
    return std::nullopt;
  }
  input = last(input, stream.avail_in);
  return filled;
}

}  // namespace flowshift::ids
