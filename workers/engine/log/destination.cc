#include "workers/engine/log/destination.h"

#include <fmt/core.h>

#include <filesystem>

namespace flowshift {
namespace {

constexpr std::string_view kUdpScheme = "udp://";

Destination collector(const Argument& argument, std::string_view endpoint) {
  try {
    return std::visit(
        [](const auto& parsed) {
          if (parsed.port == Be16{0}) throw std::invalid_argument("a collector needs a port");
          return Destination{.name = to_string(parsed.address), .port = parsed.port.value()};
        },
        parse_endpoint(endpoint));
  } catch (const std::invalid_argument& error) {
    argument.refuse(error.what());
  }
}

}  // namespace

Destination Destination::from(const Argument& argument, const Config& config) {
  const std::string written = argument.text();
  if (written.starts_with(kUdpScheme)) {
    return collector(argument, std::string_view(written).substr(kUdpScheme.size()));
  }
  if (written.find("://") != std::string::npos) {
    argument.refuse(fmt::format("'{}' is neither a file nor udp://ADDRESS:PORT", written));
  }
  const std::filesystem::path file = file_for(FileUse::kWrite, written, config, argument.path());
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) {
    argument.refuse(fmt::format("{} is a directory", file.string()));
  }
  if (file.has_parent_path() && !std::filesystem::is_directory(file.parent_path(), ignored)) {
    argument.refuse(fmt::format("there is no directory {}", file.parent_path().string()));
  }
  return {.name = file};
}

}  // namespace flowshift
