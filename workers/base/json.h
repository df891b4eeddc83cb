// JSON's parser and serialiser take seconds to compile, so only json.cc instantiates them.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace flowshift {

// Throws an error that says where the text is not JSON.
nlohmann::json parse_json(std::string_view text);

// Text that is not JSON gives a discarded value, which is of no type.
nlohmann::json parse_json_or_discard(std::string_view text);

// With its keys in order, and U+FFFD for each byte that is not UTF-8. On one line by default.
std::string json_text(const nlohmann::json& value, int indent = -1);

}  // namespace flowshift
