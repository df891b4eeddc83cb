#pragma once

#include "workers/trace/capture_reader.h"

namespace flowshift {

// Reads pcap in either byte order, with micro- or nanosecond timestamps.
class PcapReader final : public CaptureReader {
 public:
  // Takes the first four bytes of a file.
  static bool recognises(Bytes magic);

  PcapReader(std::string path, InputBuffer input);

  std::optional<Record> next() override;

 private:
  LinkLayer read_file_header();

  std::uint64_t ns_per_fraction_ = 1;
  LinkLayer link_;
};

}  // namespace flowshift
