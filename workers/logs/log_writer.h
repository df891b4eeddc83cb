#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "workers/engine/fabric.h"
#include "workers/logs/outlets.h"

namespace flowshift {

// Takes the functions' records from the cores' rings, and encodes and writes them.
class LogWriter {
 public:
  // Opens every destination, unless it `discards` the records. Throws ConfigError.
  explicit LogWriter(Fabric& fabric, bool discards = false);
  // Throws what that would, and makes no file.
  static void check(const ChainSet& chains);

  // Either call start() once, for a thread that keeps up by itself, or drain() often.
  void start();
  bool drain();
  // Ends that thread, and writes what is waiting.
  void stop();

  // Once the cores have halted: closes the flows that are left, so that their last records are
  // written too. `time` is the time of day.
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
  void flush();

  Fabric* fabric_;
  std::vector<Output> outputs_;
  mutable std::mutex mutex_;
  std::vector<std::string> failures_;
  std::jthread thread_;
};

}  // namespace flowshift
