#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "workers/base/time.h"
#include "workers/net/address.h"
#include "workers/nf/config.h"

namespace flowshift {

using QuantityUnit = std::pair<std::string_view, double>;  // Its name in lower case, and its size.

constexpr auto kByteUnits = std::to_array<QuantityUnit>({{"b", 1},
                                                         {"kb", 1e3},
                                                         {"mb", 1e6},
                                                         {"gb", 1e9},
                                                         {"kib", 0x1p10},
                                                         {"mib", 0x1p20},
                                                         {"gib", 0x1p30}});

constexpr auto kBitRateUnits = std::to_array<QuantityUnit>(
    {{"bps", 1}, {"kbps", 1e3}, {"mbps", 1e6}, {"gbps", 1e9}, {"tbps", 1e12}});

// A value from a function's configuration. Each accessor checks it, and throws a ConfigError that
// names its place.
class Argument {
 public:
  Argument(const nlohmann::json& value, ConfigPath path);

  const ConfigPath& path() const { return path_; }

  // For a mapping.
  bool is_mapping() const;
  void allow_only(std::span<const std::string_view> keys) const;
  Argument required(std::string_view key) const;
  std::optional<Argument> optional(std::string_view key) const;
  Nanos duration_or(std::string_view key, Nanos fallback, Nanos least, Nanos most) const;
  // For a mapping whose keys are the user's own names.
  std::vector<std::pair<std::string, Argument>> entries() const;

  // A lone value counts as a list of one.
  std::vector<Argument> list() const;

  std::string text() const;
  // It may be written as 4M, 64Ki or 1e6.
  std::uint64_t integer(std::uint64_t least, std::uint64_t most) const;
  Nanos duration(Nanos least, Nanos most) const;
  // The number multiplied by its unit, or nothing if the unit is not among `units`. If those
  // include "bps", the spellings `bit/s` and `B/s` are accepted too.
  std::optional<double> quantity(std::span<const QuantityUnit> units) const;
  bool flag() const;
  // The index of a word among `words`, in any letter case.
  std::size_t choice(std::initializer_list<std::string_view> words) const;
  std::variant<Endpoint4, Endpoint6> endpoint() const;
  // Refuses an empty list.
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
