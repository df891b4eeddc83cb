#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "workers/base/time.h"
#include "workers/replay/options.h"

namespace flowshift {

// From the time that a packet was due until the kernel had taken it.
struct Lateness {
  Nanos mean;
  Nanos p50;
  Nanos p99;
  Nanos max;
};

struct SendReport {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  Nanos duration = 0;
  std::optional<Lateness> lateness;  // If the packets were paced.
  int mtu = 0;

  // Packets that were not sent.
  std::uint64_t too_long = 0;
  std::uint64_t too_short = 0;
  std::uint64_t dropped = 0;  // By the device or its queue.

  bool is_complete = true;
  std::optional<std::string> failure;  // What ended it early, unless a signal did.
  bool is_bad_input = false;
};

// Sends what a replay with these options would read, when it would, each packet padded to its wire
// length. SIGINT and SIGTERM end it early. It throws only before the first packet: TraceError, or
// std::invalid_argument for the device.
SendReport send_traces(ReplayOptions options, const std::string& device,
                       const std::function<void(const std::string&)>& warn);

}  // namespace flowshift
