#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "workers/trace/record.h"

namespace flowshift {

// Lays a synthetic trace out as CAIDA does its own: for each minute and direction, a microsecond
// raw IP pcap and a text file of nanosecond times, both in gzip. Direction A leaves the inside.
// A failure to write throws a std::system_error that names the file.
class CaidaWriter {
 public:
  // Creates the directory. Throws TraceError if it cannot, or if one is there and not empty.
  explicit CaidaWriter(std::filesystem::path directory);
  CaidaWriter(const CaidaWriter&) = delete;
  CaidaWriter& operator=(const CaidaWriter&) = delete;
  ~CaidaWriter();

  // Takes untagged IPv4 frames, in order of time.
  void write(const Record& record);

  void close();

 private:
  class Minute;

  std::filesystem::path directory_;
  std::array<std::unique_ptr<Minute>, 2> directions_;
  std::uint64_t minute_ = 0;
};

}  // namespace flowshift
