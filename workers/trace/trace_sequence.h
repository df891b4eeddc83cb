#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "workers/trace/capture_reader.h"
#include "workers/trace/record.h"
#include "workers/trace/timeline.h"
#include "workers/trace/trace_error.h"

namespace flowshift {

// Streams capture files one after another, `loops` times, with one file open at a time.
// Not thread-safe.
//
//   TraceSequence trace({"a.pcap", "b.pcapng.gz"}, 1, log_warning);
//   while (const auto record = trace.next()) send_at(trace.offset_ns(), record->frame);
class TraceSequence {
 public:
  // Checks every file's header, and throws TraceError for the first that is unusable.
  // `warn` hears once of each file that turns out to be cut off.
  TraceSequence(std::vector<std::string> paths, std::uint64_t loops,
                std::function<void(std::string)> warn);

  // The next packet, if any. Its timestamp is the file's own, plus the length of the loops before.
  // Throws TraceError where a file is corrupt, and std::system_error if reading fails.
  std::optional<Record> next();

  // When the last record is due, counted from the first. Never decreases; see Timeline.
  std::uint64_t offset_ns() const { return timeline_.offset_ns(); }

  // The share of all loops that has been read, from 0 to 1; nothing if their size is unknown.
  std::optional<double> progress() const;

 private:
  struct File {
    std::string path;
    std::uint64_t start = 0;  // Stored bytes in the files before it.
    std::uint64_t size = 0;
  };

  void place_in_time(Record& record);
  void finish_file();

  std::vector<File> files_;
  std::uint64_t bytes_per_loop_ = 0;
  std::uint64_t loops_;
  std::function<void(std::string)> warn_;
  std::set<std::string> warnings_given_;

  std::uint64_t loop_ = 0;
  std::size_t file_ = 0;
  std::unique_ptr<CaptureReader> reader_;  // Null between files.
  Timeline timeline_;
  std::optional<std::uint64_t> loop_start_ns_;  // Set by the loop's first packet.
};

}  // namespace flowshift
