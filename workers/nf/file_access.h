#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "workers/nf/config.h"

namespace flowshift {

// Limits the files that a configuration from the network may name. It may name a file that the
// worker's initial configuration named for the same use, or any file in `worker.directories`. A
// plugin must be of the first kind, because a caller can write to those directories.
class FileAccess {
 public:
  explicit FileAccess(const std::vector<std::string>& directories);

  // Until this is called, admit() accepts every file and remembers it.
  void seal() { is_sealed_ = true; }
  // Throws ConfigError.
  void admit(const std::string& file, FileUse use, const ConfigPath& path);

 private:
  std::vector<std::string> directories_;  // Each ends in a slash.
  std::set<std::pair<FileUse, std::string>> known_;
  bool is_sealed_ = false;
};

}  // namespace flowshift
