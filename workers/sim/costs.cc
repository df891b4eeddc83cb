#include "workers/sim/costs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "workers/base/json.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

using nlohmann::json;

constexpr int kVersion = 1;
constexpr std::size_t kLargestFile = 1U << 16U;

constexpr std::array<std::pair<const char*, double Costs::*>, 6> kPlainCosts{{
    {"poll_ns", &Costs::poll},
    {"receive_ns", &Costs::receive},
    {"open_ns", &Costs::open},
    {"ring_push_ns", &Costs::ring_push},
    {"ring_pop_ns", &Costs::ring_pop},
    {"wake_ns", &Costs::wake},
}};

// A file may lack these.
constexpr std::array<std::pair<const char*, double Costs::*>, 2> kSchedulingCosts{
    {{"claim_ns", &Costs::claim}, {"timer_ns", &Costs::timer}}};

const json& field(const json& object, const char* key) {
  if (!object.contains(key)) throw std::invalid_argument(fmt::format("missing key '{}'", key));
  return object[key];
}

double number(const json& object, const std::string& key, double least = 0) {
  const json& value = field(object, key.c_str());
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > 1e9) {
    throw std::invalid_argument(fmt::format("{}: must be a number from {} to 1e9", key, least));
  }
  return value.get<double>();
}

std::map<std::string, double> numbers_in(const json& object) {
  std::map<std::string, double> numbers;
  for (const auto& item : object.items()) numbers[item.key()] = number(object, item.key());
  return numbers;
}

std::vector<Costs::Lookup> lookups_in(const json& points) {
  std::vector<Costs::Lookup> lookups;
  for (const json& point : points) {
    const double fewest = lookups.empty() ? 1 : lookups.back().flows + 1;
    lookups.push_back({.flows = number(point, "flows", fewest),
                       .per_batch = number(point, "per_batch_ns"),
                       .per_packet = number(point, "per_packet_ns")});
  }
  return lookups;
}

Costs costs_from(const json& file) {
  if (number(file, "version") != kVersion) {
    throw std::invalid_argument(fmt::format("version: this release reads only {}", kVersion));
  }
  Costs costs{};
  for (const auto& [key, member] : kPlainCosts) costs.*member = number(file, key);
  for (const auto& [key, member] : kSchedulingCosts)
    costs.*member = file.contains(key) ? number(file, key) : Costs::built_in().*member;
  costs.lookups = lookups_in(field(file, "lookups"));
  costs.cache_hits = lookups_in(file.value("cache_hits", json::array()));
  if (costs.lookups.empty()) throw std::invalid_argument("lookups: needs at least one entry");
  costs.functions = numbers_in(field(file, "functions_ns"));
  costs.functions_per_byte = numbers_in(file.value("functions_ns_per_byte", json::object()));
  return costs;
}

}  // namespace

// The medians of five calibrations; docs/simulator.md names the machines and the exceptions.
Costs Costs::built_in() {
  return {.poll = 72,
          .receive = 12,
          .lookups = {{.flows = 1e3, .per_batch = 136, .per_packet = 31},
                      {.flows = 1e4, .per_batch = 142, .per_packet = 51},
                      {.flows = 1e5, .per_batch = 309, .per_packet = 42},
                      {.flows = 1e6, .per_batch = 266, .per_packet = 70}},
          .cache_hits = {{.flows = 1e3, .per_batch = 195, .per_packet = 16},
                         {.flows = 1e4, .per_batch = 218, .per_packet = 20},
                         {.flows = 1e5, .per_batch = 386, .per_packet = 29},
                         {.flows = 1e6, .per_batch = 351, .per_packet = 30}},
          .open = 522,
          .ring_push = 21,
          .ring_pop = 20,
          .wake = 49'000,
          .functions = {{"bras", 39},
                        {"firewall", 6},
                        {"ids", 650},
                        {"loadbalancer", 18},
                        {"monitor", 4},
                        {"nat", 13},
                        {"policer", 39},
                        {"qos", 27},
                        {"synthetic", 38}},
          .functions_per_byte = {{"ids", 0.8}},
          .claim = 50,
          .timer = 23'600};
}

Costs Costs::read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kLargestFile + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    throw TraceError(
        fmt::format("{}: cannot read: {}", path, std::generic_category().message(errno)));
  }
  text.resize(file.gcount());
  try {
    if (text.size() > kLargestFile) throw std::invalid_argument("larger than 64 KiB");
    return costs_from(parse_json(text));
  } catch (const std::exception& error) {
    throw TraceError(fmt::format("{}: not a cost model: {}", path, error.what()));
  }
}

std::string Costs::to_json() const {
  const auto rounded = [](double value) { return std::round(value * 10) / 10; };
  json file{{"version", kVersion}};
  for (const auto& [key, member] : kPlainCosts) file[key] = rounded(this->*member);
  for (const auto& [key, member] : kSchedulingCosts) file[key] = rounded(this->*member);
  for (const auto& [key, points] : {std::pair("lookups", &lookups), {"cache_hits", &cache_hits}}) {
    for (const Lookup& point : *points) {
      file[key].push_back({{"flows", std::llround(point.flows)},
                           {"per_batch_ns", rounded(point.per_batch)},
                           {"per_packet_ns", rounded(point.per_packet)}});
    }
  }
  for (const auto& [type, cost] : functions) file["functions_ns"][type] = rounded(cost);
  for (const auto& [type, cost] : functions_per_byte) {
    file["functions_ns_per_byte"][type] = std::round(cost * 1000) / 1000;
  }
  return json_text(file, 2);
}

Costs::Lookup Costs::interpolate(const std::vector<Lookup>& points, std::size_t flows) {
  if (points.empty()) return {};
  const auto count = static_cast<double>(flows);
  const auto above = std::ranges::lower_bound(points, count, {}, &Lookup::flows);
  if (above == points.begin()) return points.front();
  if (above == points.end()) return points.back();
  const Lookup& below = *std::prev(above);
  const double along = std::log(count / below.flows) / std::log(above->flows / below.flows);
  return {.flows = count,
          .per_batch = std::lerp(below.per_batch, above->per_batch, along),
          .per_packet = std::lerp(below.per_packet, above->per_packet, along)};
}

}  // namespace flowshift
