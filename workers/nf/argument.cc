#include "workers/nf/argument.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "workers/nf/letter_case.h"

namespace flowshift {
namespace {

constexpr std::size_t kMaxPrefixes = 256;

struct Unit {
  std::string_view name;
  Nanos length;
};

constexpr std::array<Unit, 11> kUnits{{{.name = "d", .length = 24 * kHour},
                                       {.name = "h", .length = kHour},
                                       {.name = "min", .length = kMinute},
                                       {.name = "m", .length = kMinute},
                                       {.name = "s", .length = kSecond},
                                       {.name = "sec", .length = kSecond},
                                       {.name = "ms", .length = kMillisecond},
                                       {.name = "us", .length = kMicrosecond},
                                       {.name = "µs", .length = kMicrosecond},
                                       {.name = "μs", .length = kMicrosecond},
                                       {.name = "ns", .length = 1}}};

std::string duration_text(Nanos duration) {
  const Unit& unit =
      *std::ranges::find_if(kUnits, [&](const Unit& each) { return duration % each.length == 0; });
  return duration == 0 ? "0ns" : fmt::format("{}{}", duration / unit.length, unit.name);
}

std::string lower_case_without_spaces(std::string_view text) {
  std::string result = lower_case(text);
  std::erase(result, ' ');
  return result;
}

// controller/units.py reads the other keys by the same rules as this file.
constexpr auto kMultiples = std::to_array<QuantityUnit>(
    {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}});

// A double holds every whole number below this.
constexpr double kLargestExact = 0x1p53;

// In `1.000`, the point may be meant to separate thousands.
bool may_be_thousands(std::string_view text) {
  return text.size() <= 7 && text.ends_with(".000") && text[0] >= '1' && text[0] <= '9';
}

// As the tables spell it: `Gbit/s` is "gbps".
std::string plain_unit(std::string_view written) {
  std::string unit = lower_case_without_spaces(written);
  for (const std::string_view ending : {"bits/s", "bit/s", "bits", "bit", "b/s"}) {
    if (unit.ends_with(ending)) return unit.substr(0, unit.size() - ending.size()) + "bps";
  }
  return unit;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

}  // namespace

std::string unknown_name(std::string_view kind, std::string_view name,
                         std::span<const std::string_view> known) {
  const std::string start = fmt::format("unknown {} '{}'", kind, name);
  if (known.empty()) return start + "; none is expected here";
  const std::string plain = lower_case_without_spaces(name);
  const std::string_view nearest =
      *std::ranges::min_element(known, {}, [&](auto each) { return edit_distance(plain, each); });
  if (edit_distance(plain, nearest) <= std::max<std::size_t>(2, nearest.size() / 3)) {
    return fmt::format("{}; did you mean '{}'?", start, nearest);
  }
  return fmt::format("{}; choose from {}", start, fmt::join(known, ", "));
}

Argument::Argument(const nlohmann::json& value, ConfigPath path)
    : value_(&value), path_(std::move(path)) {}

void Argument::refuse(std::string cause) const { throw ConfigError(path_, std::move(cause)); }

bool Argument::is_mapping() const { return value_->is_object(); }

void Argument::allow_only(std::span<const std::string_view> keys) const {
  if (!is_mapping()) refuse("must be a mapping");
  for (auto item = value_->begin(); item != value_->end(); ++item) {
    if (std::ranges::find(keys, item.key()) == keys.end()) {
      throw ConfigError(path_ / item.key(), unknown_name("key", item.key(), keys));
    }
  }
}

std::optional<Argument> Argument::optional(std::string_view key) const {
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return Argument(*found, path_ / std::string(key));
}

Nanos Argument::duration_or(std::string_view key, Nanos fallback, Nanos least, Nanos most) const {
  const auto given = optional(key);
  return given ? given->duration(least, most) : fallback;
}

Argument Argument::required(std::string_view key) const {
  if (auto found = optional(key)) return *std::move(found);
  refuse(fmt::format("missing key '{}'", key));
}

std::vector<std::pair<std::string, Argument>> Argument::entries() const {
  if (!is_mapping()) refuse("must be a mapping");
  std::vector<std::pair<std::string, Argument>> entries;
  for (auto item = value_->begin(); item != value_->end(); ++item) {
    entries.emplace_back(item.key(), Argument(*item, path_ / item.key()));
  }
  return entries;
}

std::vector<Argument> Argument::list() const {
  if (!value_->is_array()) return {*this};
  std::vector<Argument> items;
  for (const auto& item : *value_) items.emplace_back(item, path_ / items.size());
  return items;
}

std::string Argument::text() const {
  if (value_->is_null()) refuse("needs a value");
  if (value_->is_structured()) refuse("must be a single value");
  return value_->is_string() ? value_->get<std::string>() : value_->dump();
}

std::uint64_t Argument::integer(std::uint64_t least, std::uint64_t most) const {
  const std::string written = text();
  if (may_be_thousands(written)) {
    refuse(fmt::format("'{0}' could be {1} or {1}000; write one of those", written,
                       written.substr(0, written.find('.'))));
  }
  std::string plain = written;
  std::erase(plain, '_');
  const std::string_view digits = plain;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  bool is_whole = error == std::errc() && end == digits.end();
  if (const auto amount = is_whole ? std::nullopt : quantity(kMultiples)) {
    // 1.1k is whole, though 1.1 is not quite 1.1 in binary.
    const double nearest = std::round(*amount);
    is_whole =
        nearest >= 0 && nearest < kLargestExact && std::abs(*amount - nearest) <= nearest * 1e-15;
    if (is_whole) number = static_cast<std::uint64_t>(nearest);
  }
  if (!is_whole || number < least || number > most) {
    refuse(fmt::format("must be a whole number from {} to {}, not '{}'", least, most, written));
  }
  return number;
}

Nanos Argument::duration(Nanos least, Nanos most) const {
  const std::string written = text();
  const std::string plain = lower_case_without_spaces(written);
  const std::string_view rest = plain;
  double number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  if (error != std::errc()) refuse(fmt::format("'{}' is not a duration such as 30s", written));
  if (end == rest.end()) {
    refuse(fmt::format("'{0}' needs a unit, as in {0}us, {0}ms or {0}s", written));
  }
  const auto* unit = std::ranges::find(kUnits, std::string_view(end, rest.end()), &Unit::name);
  if (unit == kUnits.end()) {
    refuse(fmt::format("'{}' has an unknown unit; use ns, us, ms, s, min, h or d", written));
  }
  const double nanos = std::round(number * static_cast<double>(unit->length));
  if (std::isnan(nanos) || nanos < static_cast<double>(least) ||
      nanos > static_cast<double>(most)) {
    refuse(fmt::format("must be from {} to {}, not {}", duration_text(least), duration_text(most),
                       written));
  }
  return static_cast<Nanos>(nanos);
}

std::optional<double> Argument::quantity(std::span<const QuantityUnit> units) const {
  std::string written = text();
  std::erase(written, ' ');
  const std::string_view whole = written;
  double number = 0;
  const auto [end, error] = std::from_chars(whole.begin(), whole.end(), number);
  const std::string_view name(end, whole.end());
  const std::string plain = plain_unit(name);
  const auto unit = std::ranges::find(units, std::string_view(plain), &QuantityUnit::first);
  if (error != std::errc() || std::isnan(number) || unit == units.end()) return std::nullopt;
  if (name.ends_with("Bps")) {
    refuse(fmt::format("'{0}' could be bits or bytes; write {1}bit/s or {1}B/s", whole,
                       whole.substr(0, whole.size() - 3)));
  }
  if (name.ends_with('b') && (name[0] == 'K' || name[0] == 'M' || name[0] == 'G')) {
    refuse(fmt::format("'{}' could be bits or bytes; write {}B for bytes", whole,
                       whole.substr(0, whole.size() - 1)));
  }
  const bool is_in_bytes = name.ends_with("B/s") || name.ends_with("B/S");
  return number * unit->second * (is_in_bytes ? 8 : 1);
}

bool Argument::flag() const { return choice({"false", "true"}) == 1; }

std::size_t Argument::choice(std::initializer_list<std::string_view> words) const {
  const std::string written = text();
  const auto* found = std::ranges::find(words, lower_case_without_spaces(written));
  if (found == words.end()) refuse(unknown_name("value", written, words));
  return static_cast<std::size_t>(found - words.begin());
}

std::variant<Endpoint4, Endpoint6> Argument::endpoint() const {
  const std::string written = text();
  try {
    return parse_endpoint(written);
  } catch (const std::invalid_argument& error) {
    refuse(error.what());
  }
}

PrefixSet Argument::prefixes() const {
  const std::vector<Argument> items = list();
  if (items.empty()) refuse("needs at least one address or prefix");
  if (items.size() > kMaxPrefixes) refuse(fmt::format("takes at most {} prefixes", kMaxPrefixes));
  PrefixSet prefixes;
  for (const Argument& item : items) {
    const std::string written = item.text();
    try {
      prefixes.add(written);
    } catch (const std::invalid_argument& error) {
      item.refuse(error.what());
    }
  }
  return prefixes;
}

}  // namespace flowshift
