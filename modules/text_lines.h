// Text files as people save them.
#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace flowshift {

class LineError : public std::runtime_error {
 public:
  LineError(std::size_t its_line, const std::string& cause)
      : runtime_error(cause), line(its_line) {}

  std::size_t line;
};

// Without a byte-order mark, and from UTF-16 if the mark says so. Throws LineError.
std::string decoded(std::string bytes);

// The first line of a text that is not empty, with its line break of any kind.
std::string_view take_line(std::string_view& text);

using LineTaker = std::function<void(std::string_view line, std::size_t number)>;

// Calls `take` with each line that has more than a comment, trimmed. A comment begins at `#` or
// `;`. Throws LineError, also in place of any std::invalid_argument from `take`.
void for_each_line(std::string_view text, const LineTaker& take);

}  // namespace flowshift
