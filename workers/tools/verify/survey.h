#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "workers/tools/verify/rules.h"
#include "workers/trace/record.h"

namespace flowshift::verify {

// How a capture was taken, learnt from a first pass over it.
struct Survey {
  struct Captured {
    std::size_t fewest;
    std::size_t most;

    bool operator==(const Captured&) const = default;
  };

  void add(const Record& record);

  std::uint64_t packets = 0;
  std::uint64_t unfinished_checksums = 0;
  bool has_tags = false;
  bool has_tunnels = false;
  std::unordered_map<std::size_t, Captured> bytes_by_length;
};

// The strictest rules under which the two captures can be compared.
Rules agree_on_rules(const Survey& in, const Survey& out, std::optional<Matchers> chosen);

}  // namespace flowshift::verify
