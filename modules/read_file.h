#pragma once

#include <string>

#include "workers/nf/setup.h"

namespace flowshift {

// All of the file that `name` names, which may be compressed with gzip. Throws ConfigError, as for
// one of more than 128 MiB.
std::string read_file(const Setup& setup, const Argument& name);

}  // namespace flowshift
