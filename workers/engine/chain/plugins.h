// Functions that are built outside this repository, as shared objects.
#pragma once

#include "workers/engine/chain/function.h"
#include "workers/engine/file_claims.h"

namespace flowshift {

// The built-in functions, and those of the configuration's plugins, which stay loaded for ever.
// Throws ConfigError.
FunctionRegistry available_functions(const Config& config, FileClaims& files);

}  // namespace flowshift
