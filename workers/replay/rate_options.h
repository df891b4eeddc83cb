#pragma once

#include <CLI/CLI.hpp>

#include "workers/replay/schedule.h"

namespace flowshift {

inline void add_rate_options(CLI::App& command, Rate& rate) {
  const auto add = [&](const char* name, Rate::Unit unit, const char* help) {
    const auto set = [&rate, unit](double value) { rate = {.unit = unit, .value = value}; };
    command.add_option_function<double>(name, set, help)->check(CLI::PositiveNumber);
  };
  add("--speed", Rate::Unit::kSpeed, "A multiple of the trace's own clock");
  add("--pps", Rate::Unit::kPacketsPerSecond, "Packets per second");
  add("--bps", Rate::Unit::kBitsPerSecond, "Bits per second, by wire length");
}

}  // namespace flowshift
