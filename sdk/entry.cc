// What a worker looks for in a plugin. The SDK's link flags pull it in.

#include "workers/nf/function.h"

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::visibility("default")]] extern const char* const flowshift_sdk_stamp = FLOWSHIFT_SDK_STAMP;

// The plugin has a registry of its own, which its Registrations fill as it loads.
[[gnu::visibility("default")]] flowshift::FunctionRegistry* flowshift_functions() {
  return &flowshift::function_registry();
}
}
