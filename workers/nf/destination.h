#pragma once

#include <cstdint>
#include <string>

#include "workers/nf/argument.h"

namespace flowshift {

// A file, or udp://ADDRESS:PORT.
struct Destination {
  // Checks what it can without creating anything. Throws ConfigError.
  static Destination from(const Argument& argument, const Config& config);

  bool is_file() const { return port == 0; }

  std::string name;  // The file's path, or the collector's address.
  std::uint16_t port = 0;
};

}  // namespace flowshift
