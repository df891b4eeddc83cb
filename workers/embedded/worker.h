// A worker embedded in another DPDK program, which keeps its own threads, ports and mbufs. This
// header is C++17 and shows nothing of the engine, so that it compiles as that program does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "workers/agent/server_options.h"
#include "workers/embedded/source.h"
#include "workers/replay/options.h"

struct rte_mempool;

namespace flowshift::v1 {
class Telemetry;
}

namespace flowshift::embedded {

// A packet leaves by the gate that it came in by, so there is one for each direction.
constexpr std::size_t kGates = 2;

// By gate. Null for a gate that is not used.
using Sources = std::array<std::shared_ptr<Source>, kGates>;

// One core of the engine. One thread at a time calls it, and no call locks or allocates.
class Core {
 public:
  virtual ~Core() = default;

  virtual std::size_t number() const = 0;
  // Works until a burst is ready to be taken. If there is nothing to do and `may_sleep`, it sleeps
  // for up to a millisecond.
  virtual void run(bool may_sleep) = 0;
  // Hands over packets that have been through their chain. Hand-offs keep their order only if they
  // are sent on before the next run().
  virtual std::size_t take(std::size_t gate, rte_mbuf** packets, std::size_t most) = 0;
};

struct Settings {
  ServerOptions server;
  // Captures in place of the gates, whose frames are taken from `pool`.
  std::optional<ReplayOptions> replay;
  rte_mempool* pool = nullptr;
};

// For one thread at a time, which is not inside a core.
class Worker {
 public:
  // Throws std::invalid_argument for bad settings, and std::runtime_error.
  static std::unique_ptr<Worker> serve(const Settings& settings);
  // Only after shut_down().
  virtual ~Worker() = default;

  // With `sources`, the core brings a receive queue too, which the plan may give to any core.
  // Throws std::invalid_argument once a controller has configured the worker.
  virtual Core& add_core(std::optional<Sources> sources) = 0;

  // The latest tick; null until the worker is configured.
  virtual std::shared_ptr<const v1::Telemetry> telemetry() const = 0;
  // Ends the input. The worker finishes once its packets have left.
  virtual void stop() = 0;
  // The same, and closes the API, for when no thread runs the cores any more. It calls `run_cores`
  // until every packet has been taken. If that cuts a run short, the controller is told `why`.
  virtual void shut_down(const std::string& why, const std::function<void()>& run_cores) = 0;
};

}  // namespace flowshift::embedded
