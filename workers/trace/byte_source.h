#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace flowshift {

// The bytes of a capture, in order and after any decompression.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fills the front of `out` and returns how many bytes that took; 0 only at the end.
  virtual std::size_t read(std::span<std::uint8_t> out) = 0;

  // The share of the stored file that has been read, from 0 to 1.
  virtual double progress() const = 0;

  // At the end: whether the compressed stream stopped before its own end marker.
  virtual bool cut_off() const { return false; }
};

// Opens a regular file, and decompresses it if its first bytes call for that. Throws TraceError.
std::unique_ptr<ByteSource> open_byte_source(const std::string& path);

}  // namespace flowshift
