// One run of a scheduler under a load, on the simulator or on real threads, with the same checks.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workers/agent/coordinator.h"
#include "workers/base/random.h"
#include "workers/engine/engine.h"
#include "workers/sim/costs.h"
#include "workers/tools/rig/workload.h"

namespace flowshift::benchmarks {

struct Load {
  // In packets a second, at a time since the start. It changes only at whole milliseconds.
  std::function<double(Nanos)> rate;
  Nanos duration;
  std::uint64_t seed = 0;
};

inline Load steady(double rate, Nanos duration) {
  return {.rate = [rate](Nanos /*time*/) { return rate; }, .duration = duration};
}

// Poisson arrivals, evenly over 10,000 flows.
class Arrivals {
 public:
  struct Arrival {
    Nanos time;
    std::uint32_t flow;
  };

  explicit Arrivals(Load load);

  std::optional<Arrival> next();
  static const SmallFrame& frame_of(std::uint32_t flow);

  // The engine gets that flow's packet. Returns its number, and does what `audit` does, in order.
  std::uint64_t admit(std::uint32_t flow);
  std::uint64_t admitted() const { return admitted_; }
  std::uint64_t sum_of_states() const;

 private:
  Load load_;
  Random random_;
  double time_ = 0;
  std::uint64_t admitted_ = 0;
  std::vector<std::uint64_t> states_;
};

struct Trial {
  std::size_t cores;
  SchedulingConfig scheduling;
  std::string work;  // The arguments of `synthetic`.
  Load load;
  std::size_t batch = kBatch;
  // Moves a shard every few milliseconds. It needs two planned cores.
  bool migrates = false;

  // Unless it gives up order, its chain ends in `audit`, whose state shows any loss or reordering.
  Config config() const;
};

inline std::string constant_work(Nanos cost) {
  return R"({"cost": ")" + std::to_string(cost) + R"(ns"})";
}

class Latencies {
 public:
  explicit Latencies(const SharedState& shared_state);
  // Of the packets since `earlier`.
  Latencies operator-(const Latencies& earlier) const;

  double percentile_us(double percent) const;
  double mean_us() const;

 private:
  std::vector<std::uint64_t> counts_;
  Nanos sum_ = 0;
};

struct Outcome {
  Latencies latencies;
  double lost_share;
  double reordered_share;
  std::uint64_t moves;
  double mean_vacation_us;
  double cores_held;

  double seconds = 0;
  // Simulated only.
  double mean_load_estimate = 0;
  double worst_window_us = 0;  // The highest p99.9 of any 100 ms.
  // Measured only.
  double cpus_used = 0;
  double hog_rate = 0;
};

// Leads a trial's engine, and judges it.
class Umpire {
 public:
  Umpire(const Trial& trial, const Config& config, const std::vector<Io*>& ios, std::size_t queues);

  Engine& engine() { return engine_; }
  // Every millisecond or less.
  void step(Nanos now);
  bool is_rid_of(std::uint64_t packets) const;
  // Throws std::runtime_error if a flow was reordered, or its state is not that of a run in order.
  Outcome judge(const Arrivals& arrivals, std::uint64_t missed) const;

 private:
  std::uint64_t sum(const std::function<std::uint64_t(const CoreStats&)>& count) const;

  const Trial* trial_;
  Placement placement_;
  Engine engine_;
  Coordinator coordinator_;
  Random random_;
  Nanos next_move_ = 0;
};

// Only the chain takes time.
Costs no_costs();
// `has_rss`: a queue for each planned core.
Outcome simulate(const Trial& trial, const Costs& costs, bool has_rss = false);

struct Bench {
  enum class Source : std::uint8_t {
    kSpinningThread,
    kSleepingThread,
    kClock,      // As from a NIC: packets appear on time, and no CPU makes them.
    kPreloaded,  // The ring is always full.
  };

  Source source;
  std::vector<unsigned> cpus;  // Of the worker's threads, in turn.
  unsigned source_cpu = 0;
  std::optional<unsigned> hog_cpu;
};

// On real threads, behind a ring of 4,096 slots.
Outcome measure(const Trial& trial, const Bench& bench);
double measure_hog_alone(unsigned cpu, Nanos duration);

}  // namespace flowshift::benchmarks
