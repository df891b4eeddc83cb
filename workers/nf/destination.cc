#include "workers/nf/destination.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace flowshift {
namespace {

constexpr std::string_view kUdpScheme = "udp://";

Destination collector(const Argument& argument, std::string_view endpoint) {
  try {
    return std::visit(
        [](const auto& parsed) {
          if (parsed.port == Be16{0})
            throw std::invalid_argument("a collector needs a port, as in udp://192.0.2.1:4739");
          return Destination{.name = to_string(parsed.address), .port = parsed.port.value()};
        },
        parse_endpoint(endpoint));
  } catch (const std::invalid_argument& error) {
    argument.refuse(error.what());
  }
}

// Such as `127.0.0.1:4739` or `collector:4739`.
bool looks_like_an_endpoint(std::string_view text) {
  const std::size_t colon = text.find_last_not_of("0123456789");
  return text.find('/') == std::string_view::npos && colon != std::string_view::npos &&
         text[colon] == ':' && colon + 1 < text.size();
}

bool looks_like_a_switch(const std::string& text) {
  constexpr std::array kWords{"false", "no", "none", "off", "on", "true", "yes"};
  return std::ranges::any_of(kWords,
                             [&](const char* word) { return strcasecmp(word, text.c_str()) == 0; });
}

}  // namespace

Destination Destination::from(const Argument& argument, const Config& config) {
  const std::string written = argument.text();
  if (written.starts_with(kUdpScheme)) {
    return collector(argument, std::string_view(written).substr(kUdpScheme.size()));
  }
  const bool is_bare_address = std::ranges::count(written, '.') == 3 &&
                               written.find_first_not_of("0123456789.") == std::string::npos;
  if (written.find("://") != std::string::npos || written.starts_with("udp:") || is_bare_address) {
    argument.refuse(fmt::format("'{}' is neither a file nor udp://ADDRESS:PORT", written));
  }
  if (looks_like_an_endpoint(written)) {
    argument.refuse(fmt::format("write udp://{0} for a collector, or ./{0} for a file", written));
  }
  if (looks_like_a_switch(written)) {
    argument.refuse(fmt::format(
        "takes a file or udp://ADDRESS:PORT, not '{}'; leave the key out to write nothing",
        written));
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
