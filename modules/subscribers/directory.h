#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "modules/subscribers/listing.h"
#include "workers/net/line.h"
#include "workers/nf/setup.h"

namespace flowshift::subscribers {

// The lines that a function's `subscribers` argument lists, in CSV files or in place, each with a
// number that the function gives it.
class Directory {
 public:
  // It may throw std::invalid_argument, which gets the row's place.
  using Numbering = std::function<std::uint32_t(const Listing&)>;

  // Throws ConfigError.
  Directory(const Setup& setup, const Argument& sources, const Numbering& number_of);

  std::optional<std::uint32_t> find(LineId line) const;

 private:
  class Loader;

  // Lines with one outer tag and inner tags in a row, by their keys.
  struct Run {
    std::uint32_t first;
    std::uint32_t last;
    std::uint32_t number;
  };

  std::vector<Run> runs_;  // In order.
};

}  // namespace flowshift::subscribers
