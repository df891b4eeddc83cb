// The stream of a worker's flows on disk, from which the next run restores them after a crash.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>

#include "workers/agent/replication/flow_publisher.h"
#include "workers/base/draft_file.h"
#include "workers/state/flow_importer.h"

namespace flowshift {

inline std::string journal_of(const std::string& state_file) { return state_file + ".journal"; }

// A thread that writes it. The file always begins with a whole copy. Once it has grown, a new one
// is written beside it and takes its place.
class JournalWriter {
 public:
  JournalWriter(std::string path, std::shared_ptr<FlowFeed> feed);

  // Whether the first copy is on disk, or has failed.
  bool has_begun() const { return has_begun_; }
  // Why the file is out of date, if it is.
  std::optional<std::string> failure() const;

 private:
  struct File {
    explicit File(const std::string& path) : draft(path) {}
    void append(const v1::FlowChanges& message);

    DraftFile draft;
    std::size_t bytes = 0;
  };

  void write(const v1::FlowChanges& message);
  void note_failure(std::optional<std::string> failure);

  std::string path_;
  std::shared_ptr<FlowFeed> feed_;
  std::unique_ptr<File> current_;
  std::unique_ptr<File> next_;
  std::size_t largest_ = 0;  // Of `current_`, before it is replaced.
  Nanos synced_ = 0;
  std::optional<Nanos> failed_;
  std::atomic<bool> has_begun_{false};
  mutable std::mutex mutex_;
  std::optional<std::string> failure_;
  std::jthread thread_;
};

struct Recovery {
  Inheritance flows;
  std::optional<std::string> damage;
};

// Before the cores start. It restores what comes before any damage. Throws std::invalid_argument
// for a file of a later version, or one that it may not read.
Recovery recover_journal(SharedState& shared_state, LogWriter& logs, const std::string& path);

}  // namespace flowshift
