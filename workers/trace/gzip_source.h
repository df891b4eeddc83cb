#pragma once

#include <zlib.h>

#include <memory>
#include <string>
#include <vector>

#include "workers/trace/byte_source.h"

namespace flowshift {

// Decompresses one or more gzip members. Corrupt data is a TraceError.
class GzipSource final : public ByteSource {
 public:
  GzipSource(std::string path, std::unique_ptr<ByteSource> compressed);
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override;

  std::size_t read(std::span<std::uint8_t> out) override;
  double progress() const override { return compressed_->progress(); }
  bool cut_off() const override { return inside_member_; }

 private:
  bool refill();
  void inflate_some();

  std::string path_;
  std::unique_ptr<ByteSource> compressed_;
  std::vector<std::uint8_t> input_;
  std::uint64_t bytes_read_ = 0;
  z_stream stream_{};
  bool inside_member_ = false;
};

}  // namespace flowshift
