#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "workers/nf/config.h"

namespace flowshift {

// The files that one run uses, so that no use destroys another's content.
class FileClaims {
 public:
  // Only users of one kind can share a file.
  enum class Kind : std::uint8_t { kRead, kAppendLines, kAppendBinary, kReplace };

  // The controller has checked these against each other.
  explicit FileClaims(const std::vector<OtherFile>& others);

  // Throws ConfigError if the file, under any of its names, is taken for another kind of use.
  // `role` completes "it is also ..." in a later claim's error.
  void claim(const std::string& file, Kind kind, std::string role, const ConfigPath& path);

 private:
  struct Claim {
    Kind kind;
    std::string role;
  };

  std::map<std::string, Claim> by_identity_;
};

}  // namespace flowshift
