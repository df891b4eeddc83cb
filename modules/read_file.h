#pragma once

#include <string>

#include "modules/text_lines.h"
#include "workers/nf/setup.h"

namespace flowshift {

// All of the file that `name` names, which may be compressed with gzip. Throws ConfigError, as for
// one of more than 128 MiB.
std::string read_file(const Setup& setup, const Argument& name);

// See for_each_line(). Its errors become a ConfigError that names the file and the line.
void read_lines(const Setup& setup, const Argument& name, const LineTaker& take);

}  // namespace flowshift
