#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workers/replay/schedule.h"

namespace flowshift {

struct ReplayOptions {
  std::vector<std::string> traces;
  std::uint64_t loops = 1;
  Rate rate;
  // Each may be empty, for no such output.
  std::string packets_file;
  std::string flows_file;
};

}  // namespace flowshift
