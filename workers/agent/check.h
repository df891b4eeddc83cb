#pragma once

#include <istream>
#include <ostream>

namespace flowshift {

// Reads a serialised Config, tries it as Configure would, and writes a serialised ConfigProblems.
void check_config(std::istream& in, std::ostream& out);

}  // namespace flowshift
