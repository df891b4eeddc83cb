#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "workers/base/time.h"
#include "workers/engine/config.h"
#include "workers/packet/address.h"

namespace flowshift {

// A value from a function's configuration. Each accessor checks it, and throws a ConfigError that
// names its place.
class Argument {
 public:
  Argument(const nlohmann::json& value, ConfigPath path);

  // For a mapping.
  void allow_only(std::span<const std::string_view> keys) const;
  Argument required(std::string_view key) const;
  std::optional<Argument> optional(std::string_view key) const;

  // A lone value counts as a list of one.
  std::vector<Argument> list() const;

  std::string text() const;
  std::uint64_t integer(std::uint64_t least, std::uint64_t most) const;
  Nanos duration(Nanos least, Nanos most) const;
  // At least one.
  PrefixSet prefixes() const;

  [[noreturn]] void refuse(std::string cause) const;

 private:
  const nlohmann::json* value_;
  ConfigPath path_;
};

// "unknown key 'insde'; did you mean 'inside'?"
std::string unknown_name(std::string_view kind, std::string_view name,
                         std::span<const std::string_view> known);

}  // namespace flowshift
