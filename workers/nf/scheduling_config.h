// Which thread runs which work when. `Scheduling` in config.proto describes each field.
#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/base/time.h"
#include "workers/nf/types.h"

namespace flowshift {

struct Config;

enum class CpuPlacement : std::uint8_t { kAny, kCores, kSiblings, kNodes };

struct SchedulingConfig {
  // Numbered as the fields of the message's `mode`.
  enum class Mode : std::uint8_t {
    kDedicated,
    kMetronome,
    kShared,
    kStealing,
    kDispatcher,
    kHermes,
  };
  enum class Discipline : std::uint8_t { kPerThread, kCentral, kStealing };
  enum class Variant : std::uint8_t { kIndirect, kSemiDirect, kPriority };

  Mode mode = Mode::kDedicated;
  CpuPlacement placement = CpuPlacement::kAny;

  Nanos vacation = 10 * kMicrosecond;
  Nanos long_sleep = 0;
  std::size_t threads_per_queue = 2;
  bool may_poll = false;

  std::size_t group = 0;
  bool unordered = false;

  std::size_t dispatchers = 1;
  Discipline discipline = Discipline::kPerThread;
  Variant variant = Variant::kIndirect;
  Nanos interval = 5 * kMicrosecond;

  std::size_t most_tasks = kMaxCores;

  // Set by lay_out_cores().
  std::size_t threads = 0;
  std::size_t tasks = 0;  // This many of the highest core numbers are tasks; see TaskMap.

  bool has_dispatchers() const { return mode == Mode::kDispatcher || mode == Mode::kHermes; }
};

// Turns Config::cores from the user's count of threads into the engine's count of planned cores and
// tasks. Throws ConfigError.
void lay_out_cores(Config& config);

}  // namespace flowshift
