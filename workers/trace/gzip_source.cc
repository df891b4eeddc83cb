#include "workers/trace/gzip_source.h"

#include <fmt/core.h>

#include <new>
#include <utility>

#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::size_t kInputBytes = 32U << 10U;
constexpr int kGzipWindowBits = 16 + MAX_WBITS;  // zlib's way to ask for the gzip wrapper.

}  // namespace

GzipSource::GzipSource(std::string path, std::unique_ptr<ByteSource> compressed)
    : path_(std::move(path)), compressed_(std::move(compressed)), input_(kInputBytes) {
  if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
}

GzipSource::~GzipSource() { inflateEnd(&stream_); }

std::size_t GzipSource::read(std::span<std::uint8_t> out) {
  stream_.next_out = out.data();
  stream_.avail_out = out.size();
  while (stream_.avail_out == out.size()) {
    const bool more_input = stream_.avail_in > 0 || refill();
    // Even without input, zlib may hold output that did not fit last time.
    inflate_some();
    if (!more_input) break;
  }
  return out.size() - stream_.avail_out;
}

bool GzipSource::refill() {
  stream_.next_in = input_.data();
  stream_.avail_in = compressed_->read(input_);
  bytes_read_ += stream_.avail_in;
  return stream_.avail_in > 0;
}

void GzipSource::inflate_some() {
  if (!inside_member_) {
    // Block devices and archivers pad with zeros, which gzip itself ignores.
    for (; stream_.avail_in > 0 && *stream_.next_in == 0; --stream_.avail_in) ++stream_.next_in;
    if (stream_.avail_in == 0) return;
    inflateReset(&stream_);
    inside_member_ = true;
  }
  switch (inflate(&stream_, Z_NO_FLUSH)) {
    case Z_OK:
    case Z_BUF_ERROR:  // Needs more input.
      return;
    case Z_STREAM_END:
      inside_member_ = false;
      return;
    case Z_MEM_ERROR:
      throw std::bad_alloc();
    default:
      throw TraceError(fmt::format("{}: corrupt gzip data before offset {}: {}", path_,
                                   bytes_read_ - stream_.avail_in,
                                   stream_.msg != nullptr ? stream_.msg : "invalid stream"));
  }
}

}  // namespace flowshift
