#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "workers/nf/config.h"

namespace flowshift {

// The files that a configuration from the network may name: those that the worker's own named for
// the same use, and any in its directories. Code comes only from the first kind, since a caller can
// write to the second.
class FileAccess {
 public:
  explicit FileAccess(const std::vector<std::string>& directories);

  // Until then every file is admitted, and remembered.
  void seal() { is_sealed_ = true; }
  // Throws ConfigError.
  void admit(const std::string& file, FileUse use, const ConfigPath& path);

 private:
  std::vector<std::string> directories_;  // Each ends in a slash.
  std::set<std::pair<FileUse, std::string>> known_;
  bool is_sealed_ = false;
};

}  // namespace flowshift
