#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workers/tools/verify/filter.h"
#include "workers/tools/verify/packet.h"
#include "workers/tools/verify/rules.h"

namespace flowshift::verify {

using Paths = std::vector<std::string>;

// Both captures, reduced to what comparing them needs.
struct Captures {
  Rules rules;
  FlowTable flows;
  Packets in;
  Packets out;
  bool share_timestamps = false;  // OUT has packets, and only timestamps that IN has too.
  std::vector<std::string> warnings;
};

// Reads each file twice: to settle the rules, then to apply them. Throws TraceError.
Captures read_captures(const Paths& in_paths, const std::string& out_path, const Filter& filter,
                       std::optional<Matchers> matchers);

}  // namespace flowshift::verify
