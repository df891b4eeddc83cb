// Keeps what was slow to compile in the user's cache folder. Nothing here fails: without the
// folder, a start is only slower.
#pragma once

#include <optional>
#include <string>

#include "modules/ids/text.h"

namespace flowshift::ids {

// `source` is all that the result depends on.
std::optional<std::string> read_cached(Text source);
// It also removes the entries that have not been read for a week.
void write_cached(Text source, Text result);

}  // namespace flowshift::ids
