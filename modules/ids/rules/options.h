#pragma once

#include <map>
#include <string>
#include <string_view>

#include "modules/ids/rules/check_parser.h"
#include "modules/ids/rules/rule.h"

namespace flowshift::ids {

// What the rules of one set have in common.
struct SharedNames {
  Regexes regexes;
  std::map<Flowbit, std::string> flowbits;
};

// Reads what lies between a rule's parentheses. Throws BadRule.
void parse_options(std::string_view text, Rule& rule, SharedNames& shared);

}  // namespace flowshift::ids
