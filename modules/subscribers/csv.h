#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "modules/text_lines.h"

namespace flowshift::subscribers {

using Cells = std::span<const std::string>;

// Calls `row` with the trimmed cells of each row that is not blank, and the line that it begins on,
// until that returns false. Throws LineError.
void read_rows(std::string_view text, char separator,
               const std::function<bool(Cells, std::size_t line)>& row);

}  // namespace flowshift::subscribers
