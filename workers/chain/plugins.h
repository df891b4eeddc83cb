// Functions that are built outside this repository, as shared objects.
#pragma once

#include "workers/nf/file_claims.h"
#include "workers/nf/function.h"

namespace flowshift {

// The built-in functions, and those of the configuration's plugins, which stay loaded for ever.
// Throws ConfigError.
FunctionRegistry available_functions(const Config& config, FileClaims& files);

}  // namespace flowshift
