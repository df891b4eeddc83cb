#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "workers/engine/shared_state.h"
#include "workers/logs/outlets.h"

namespace flowshift {

// Takes the functions' records from the cores' rings, and encodes and writes them.
class LogWriter {
 public:
  // Opens every destination, unless it `discards` the records. Throws ConfigError.
  explicit LogWriter(SharedState& shared_state, bool discards = false);
  // Throws what the constructor would, and makes no file.
  static void check(const ChainSet& chains);

  // Before any record, if the flows of an earlier run on these ports are lost.
  void note_restart(Nanos time);
  // Either call start() once, for a thread that keeps up by itself, or drain() often.
  void start();
  bool drain();
  // Once the cores have halted: ends that thread, and writes what is waiting. It closes the flows
  // that have ended, and those whose handshake has yet to replace another's. `time` is the time of
  // day.
  void stop(Nanos time);
  // The same, and it closes all the other flows too, so that their last records are written.
  void finish(Nanos time);

  // One line for each log that has lost records to a failed write. Any thread.
  std::vector<std::string> failures() const;

 private:
  struct Output {
    LogStream* stream;
    std::unique_ptr<Outlet> outlet;
    bool has_failed = false;
  };

  bool encode_waiting();
  void flush(bool is_last = false);

  SharedState* shared_state_;
  std::vector<Output> outputs_;
  mutable std::mutex mutex_;
  std::vector<std::string> failures_;
  std::jthread thread_;
};

}  // namespace flowshift
