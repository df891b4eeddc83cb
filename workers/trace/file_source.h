#pragma once

#include <string>
#include <string_view>

#include "workers/trace/byte_source.h"

namespace flowshift {

// The bytes of a regular file, as stored.
class FileSource final : public ByteSource {
 public:
  // Throws TraceError unless `path` is a readable regular file with something in it.
  explicit FileSource(std::string path);
  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  ~FileSource() override;

  bool starts_with(std::string_view magic) const;

  std::size_t read(std::span<std::uint8_t> out) override;
  double progress() const override;

 private:
  std::string path_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
};

}  // namespace flowshift
