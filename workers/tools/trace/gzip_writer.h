#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace flowshift {

// Writes a gzip file, compressing one block on another thread while the next is filled.
// A failure throws a std::system_error that names the file.
class GzipWriter {
 public:
  explicit GzipWriter(std::string path);

  // The next `count` bytes of the file, to be filled in before the next call.
  std::span<std::uint8_t> append(std::size_t count);

  void close();

 private:
  struct Closer {
    void operator()(gzFile file) const { gzclose(file); }
  };

  void hand_over();
  [[noreturn]] void fail() const;

  std::string path_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::vector<std::uint8_t> filling_;
  std::vector<std::uint8_t> writing_;
  std::future<void> written_;  // Last, so that it is waited for before the others go.
};

}  // namespace flowshift
