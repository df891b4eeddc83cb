#pragma once

#include <atomic>
#include <fstream>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workers/agent/host.h"
#include "workers/replay/options.h"
#include "workers/trace/pcap_writer.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {

// A replay's input and output. Once they are open nothing throws: a fault ends the input, and is
// kept for the telemetry, so that the packets inside still drain and are counted. One thread at a
// time may call it, except for describe().
class ReplayFiles {
 public:
  struct Scheduled {
    Record record;
    Nanos due;  // From the start; 0 if the replay is not paced.
  };

  // Throws TraceError.
  explicit ReplayFiles(const ReplayOptions& options);

  // Valid until the next call.
  std::optional<Scheduled> read();

  bool writes_packets() const { return writes_packets_; }
  void write(const Record& record);
  // With the cores halted.
  void close(const Fabric& fabric);

  // Fills in the progress, the warnings and the failure.
  void describe(InputStatus& status) const;

 private:
  template <typename Action>
  void attempt(Action action);

  mutable std::mutex mutex_;  // Guards these two.
  std::vector<std::string> warnings_;
  std::optional<Failure> failure_;
  std::atomic<double> progress_{-1};

  TraceSequence traces_;
  std::optional<Schedule> schedule_;
  std::uint64_t records_read_ = 0;
  bool has_failed_ = false;
  bool writes_packets_;
  std::optional<PcapWriter> packets_;
  std::string flows_path_;
  std::ofstream flows_;
};

}  // namespace flowshift
