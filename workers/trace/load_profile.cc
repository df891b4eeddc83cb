#include "workers/trace/load_profile.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "workers/trace/portable_math.h"
#include "workers/trace/record.h"

namespace flowshift {
namespace {

// Together these keep counts and times far from overflow.
constexpr double kMaxPacketsPerSecond = 1e10;
constexpr std::uint64_t kMaxPassDays = 365;
constexpr std::uint64_t kMaxPassNs = kMaxPassDays * 86400 * kTraceTicksPerSecond;

template <typename Number>
bool parse_number(std::string_view text, Number& number) {
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

LoadStep parse_step(std::string_view text) {
  LoadStep step;
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos ||
      !parse_number(text.substr(0, colon), step.packets_per_second) ||
      !parse_number(text.substr(colon + 1), step.duration_ns))
    throw std::invalid_argument(
        fmt::format("--load: '{}' is not PACKETS_PER_SECOND:NANOSECONDS", text));
  return step;
}

}  // namespace

std::uint64_t LoadStep::packets() const {
  return std::llround(packets_per_second * static_cast<double>(duration_ns) / kTraceTicksPerSecond);
}

std::vector<LoadStep> parse_load(std::string_view text) {
  std::vector<LoadStep> steps;
  while (true) {
    const std::size_t comma = text.find(',');
    steps.push_back(parse_step(text.substr(0, comma)));
    if (comma == std::string_view::npos) return steps;
    text.remove_prefix(comma + 1);
  }
}

Arrivals::Arrivals(std::vector<LoadStep> steps, std::uint64_t seed)
    : steps_(std::move(steps)), random_(seed) {
  for (const LoadStep& step : steps_) {
    const double rate = step.packets_per_second;
    if (std::isnan(rate) || rate < 0 || rate > kMaxPacketsPerSecond)
      throw std::invalid_argument(fmt::format("--load: the rate {} is not between 0 and {} pps",
                                              rate, kMaxPacketsPerSecond));
    if (step.duration_ns == 0) throw std::invalid_argument("--load: a step has no duration");
    if (step.duration_ns > kMaxPassNs - pass_ns_)
      throw std::invalid_argument(fmt::format("--load: longer than {} days", kMaxPassDays));
    packets_per_pass_ += step.packets();
    pass_ns_ += step.duration_ns;
  }
  if (packets_per_pass_ == 0)
    throw std::invalid_argument("--load: too slow or too short for a single packet");
}

std::uint64_t Arrivals::next_ns() {
  while (packets_left_ == 0) {
    const LoadStep& step = steps_[next_step_];
    next_step_ = (next_step_ + 1) % steps_.size();
    step_end_ns_ += step.duration_ns;
    packets_left_ = step.packets();
    ns_left_ = static_cast<double>(step.duration_ns);
  }
  // Given their number, Poisson arrivals are uniform over the step, and the first of n leaves
  // U^(1/n) of the time to the others.
  const auto n = static_cast<double>(packets_left_--);
  ns_left_ *= portable_exp(portable_log(random_.fraction()) / n);
  return step_end_ns_ - static_cast<std::uint64_t>(std::ceil(ns_left_));
}

}  // namespace flowshift
