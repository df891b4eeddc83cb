#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "workers/trace/record.h"
#include "workers/trace/trace_error.h"

namespace flowshift {

// Writes a nanosecond Ethernet pcap, compressed with gzip if its name ends in ".gz".
// A failure to write throws a std::system_error that names the file.
class PcapWriter {
 public:
  // Creates or empties the file. Throws TraceError if it cannot.
  explicit PcapWriter(const std::string& path);
  PcapWriter(const PcapWriter&) = delete;
  PcapWriter& operator=(const PcapWriter&) = delete;
  // Saves what is buffered, but only close() can report a failure.
  ~PcapWriter();

  // Keeps at most kMaxCapturedBytes of the frame, since no reader would accept more.
  void write(const Record& record);

  // Completes the file. Calling it again does nothing.
  void close();

 private:
  std::span<std::uint8_t> append(std::size_t count);
  bool flush() noexcept;

  std::string path_;
  std::vector<std::uint8_t> buffer_;
  std::size_t buffered_ = 0;
  gzFile file_;
};

}  // namespace flowshift
