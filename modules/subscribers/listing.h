#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace flowshift::subscribers {

// One row of subscribers, as it was written. Each tag may be a range.
struct Listing {
  std::string_view outer;
  std::string_view inner;
  std::string_view plan;  // Empty if it has none.
  std::string_view group;
};

// Finds the header, and calls `row` for each row below it. Throws LineError.
void read_listings(std::string_view csv,
                   const std::function<void(const Listing&, std::size_t line)>& row);

}  // namespace flowshift::subscribers
