#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "workers/base/random.h"

namespace flowshift {

struct LoadStep {
  double packets_per_second = 0;
  std::uint64_t duration_ns = 0;

  std::uint64_t packets() const;
};

// Reads "PPS:NANOSECONDS,PPS:NANOSECONDS,...". Throws std::invalid_argument.
std::vector<LoadStep> parse_load(std::string_view text);

// Poisson arrivals that follow a series of steps, over and over. Each step gets exactly its share
// of packets, so the load changes when the profile says it does.
class Arrivals {
 public:
  // Throws std::invalid_argument if the steps are out of range or hold no packet.
  Arrivals(std::vector<LoadStep> steps, std::uint64_t seed);

  // In one pass over the steps.
  std::uint64_t packets_per_pass() const { return packets_per_pass_; }
  std::uint64_t pass_ns() const { return pass_ns_; }

  // The time of the next packet, from the start of the first step. Never decreases.
  std::uint64_t next_ns();

 private:
  std::vector<LoadStep> steps_;
  Random random_;
  std::uint64_t packets_per_pass_ = 0;
  std::uint64_t pass_ns_ = 0;

  std::size_t next_step_ = 0;
  std::uint64_t step_end_ns_ = 0;
  std::uint64_t packets_left_ = 0;  // In this step.
  double ns_left_ = 0;
};

}  // namespace flowshift
