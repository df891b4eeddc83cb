#pragma once

#include <atomic>
#include <exception>
#include <fstream>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workers/host/host.h"
#include "workers/replay/flow_renewer.h"
#include "workers/replay/options.h"
#include "workers/replay/priority_marker.h"
#include "workers/replay/traffic.h"
#include "workers/trace/load_profile.h"
#include "workers/trace/pcap_writer.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {

// A replay's input and output. Once they are open nothing throws: a fault ends the input, and is
// kept for the telemetry, so that the packets inside still drain and are counted. One thread at a
// time may call it, except for describe() and interrupt().
class ReplayFiles final : public Traffic {
 public:
  // Throws TraceError.
  explicit ReplayFiles(const ReplayOptions& options);

  void configure(Config& config) const override;
  std::optional<Scheduled> read() override;
  bool reads_pipe() const { return traces_.reads_pipe(); }
  void interrupt() { traces_.interrupt(); }
  bool writes_packets() const { return writes_packets_; }
  void write(const Record& record) override;
  void close(const SharedState& shared_state) override;
  void describe(InputStatus& status) const override;

 private:
  template <typename Action>
  void attempt(Action action);
  void fail(const std::exception& error);
  std::optional<Scheduled> read_or_throw();
  std::optional<Nanos> due_time(const Record& record);
  Nanos flow_time(Nanos due);
  void note_progress();
  void edit(Record& record, std::uint64_t generation);
  void warn(std::string warning);

  mutable std::mutex mutex_;  // Guards these two.
  std::vector<std::string> warnings_;
  std::optional<Failure> failure_;
  std::atomic<double> progress_{-1};

  TraceSequence traces_;
  std::optional<Schedule> schedule_;
  std::optional<OfferedLoad> load_;
  std::optional<PriorityMarker> marker_;
  std::optional<FlowRenewer> renewer_;
  bool pads_;
  std::vector<std::uint8_t> edited_frame_;
  std::uint64_t records_read_ = 0;
  Nanos last_due_ = 0;
  double speed_;
  bool is_retimed_;  // The packets come at a rate that has nothing to do with their timestamps.
  Nanos last_offset_ = 0;
  Nanos flow_time_ = 0;
  bool has_paused_ = false;
  bool has_ended_ = false;
  bool writes_packets_;
  std::optional<PcapWriter> packets_;
  std::string flows_path_;
  std::ofstream flows_;
};

}  // namespace flowshift
