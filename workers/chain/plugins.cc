#include "workers/chain/plugins.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <string_view>

namespace flowshift {
namespace {

// sdk/entry.cc defines these two in every plugin.
constexpr const char* kStampSymbol = "flowshift_sdk_stamp";
constexpr const char* kFunctionsSymbol = "flowshift_functions";

const FunctionRegistry& load_plugin(const std::string& file, const ConfigPath& path) {
  void* plugin = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) throw ConfigError(path, dlerror());  // NOLINT(concurrency-mt-unsafe)
  const auto* stamp = static_cast<const char* const*>(dlsym(plugin, kStampSymbol));
  auto* functions = reinterpret_cast<FunctionRegistry* (*)()>(dlsym(plugin, kFunctionsSymbol));
  if (stamp == nullptr || functions == nullptr) {
    throw ConfigError(path, fmt::format("{} is not a plugin; link it with the flags of "
                                        "`pkg-config --libs flowshift`",
                                        file));
  }
  // A function's code is inlined with the engine's, so their headers must be the very same.
  if (std::string_view(*stamp) != FLOWSHIFT_SDK_STAMP) {
    throw ConfigError(path, fmt::format("{} was built with SDK {}, and this worker has {}; "
                                        "compile it again",
                                        file, *stamp, FLOWSHIFT_SDK_STAMP));
  }
  if (functions()->empty())
    throw ConfigError(
        path, fmt::format(
                  "{} registers no function; define a Registration for each function in its source",
                  file));
  return *functions();
}

}  // namespace

FunctionRegistry available_functions(const Config& config, FileClaims& files) {
  FunctionRegistry functions = function_registry();
  for (std::size_t i = 0; i < config.plugins.size(); ++i) {
    const ConfigPath path = ConfigPath() / "plugins" / i;
    const std::string file = file_for(FileUse::kLoad, config.plugins[i], config, path);
    files.claim(file, FileClaims::Kind::kRead, "a plugin", path);
    for (const auto& function : load_plugin(file, path)) {
      if (functions.insert(function).second) continue;
      throw ConfigError(
          path,
          fmt::format("the plugin registers the function '{}', but that name is already in use",
                      function.first));
    }
  }
  return functions;
}

}  // namespace flowshift
