#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/engine/support/memory_host.h"
#include "workers/agent/coordinator.h"
#include "workers/logs/log_writer.h"

namespace flowshift::test {

using Counts = std::map<std::string, std::uint64_t>;

inline Config config_of(std::vector<FunctionConfig> functions, std::size_t cores = 1,
                        std::size_t shards = 1) {
  return {.cores = cores,
          .shards = shards,
          .max_flows = 4096,
          .chains = {{.name = "edge", .functions = std::move(functions)}}};
}

inline std::string problems_of(const Config& config) {
  try {
    const ChainSet chains(config);
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "accepted";
}

// An engine and its coordinator on a MemoryHost. Every shard starts on `route`.
struct Rig {
  explicit Rig(Config config, ShardAssignment route = {}, const std::vector<CoreId>& readers = {0},
               Reta* reta = nullptr, const StoreOffer& offer = {})
      : host(readers.size()),
        placement{.routes = std::vector(config.shards, route), .readers = readers},
        engine(config, host.prepare(config), placement, offer),
        coordinator(engine.shared_state(), placement, reta) {
    host.start(engine);
  }

  // Starts the hand-offs, and polls no core.
  void aim_for(ShardAssignment route) {
    std::ranges::fill(placement.routes, route);
    aim_for_readers(placement.readers);
  }
  void aim_for_readers(std::vector<CoreId> readers) {
    placement.readers = std::move(readers);
    coordinator.aim_for(placement);
    coordinator.step();
  }

  // Until nothing more can happen at this time.
  void run() {
    host.run();
    for (coordinator.step(); host.run();) coordinator.step();
  }

  void idle_for(Nanos duration) {
    constexpr int kSteps = 16;
    for (int step = 0; step < kSteps; ++step) {
      host.clock += duration / kSteps;
      run();
    }
  }

  // The frame as it left, or no bytes if it did not.
  Bytes pass(Bytes frame, std::optional<std::size_t> wire_length = {}) {
    const std::size_t number = host.offer(std::move(frame), 0, wire_length);
    run();
    return !host.sent.empty() && host.sent.back().number == number ? host.frames[number] : Bytes();
  }

  // Writes the logs as a worker that stops would. No packet may follow.
  void finish_logs() {
    shared_state().revoke_all_actions();
    LogWriter(engine.shared_state()).finish(host.clock);
  }

  std::uint64_t total(Counter CoreStats::* counter) const {
    std::uint64_t sum = 0;
    for (CoreId core = 0; core < shared_state().config.cores; ++core)
      sum += (shared_state().core_context(core).stats.*counter).get();
    return sum;
  }

  // The counters of "chain/function" that are not zero.
  Counts counts(const std::string& function) const {
    Counts counts;
    const auto& entries = shared_state().chains.counter_registry().entries();
    const std::vector<std::uint64_t> totals = shared_state().counter_totals();
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (totals[i] != 0 && entries[i].function == function) counts[entries[i].name] = totals[i];
    }
    return counts;
  }
  Counts drops() const { return counts(""); }

  const SharedState& shared_state() const { return engine.shared_state(); }

  MemoryHost host;
  Placement placement;
  Engine engine;
  Coordinator coordinator;
};

}  // namespace flowshift::test
