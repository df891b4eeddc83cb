#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "workers/engine/engine.h"

namespace flowshift {

struct QueueStatus {
  std::uint64_t delivered = 0;  // To the engine.
  std::uint64_t missed = 0;     // Dropped because the queue was full.
  std::uint64_t backlog = 0;
};

struct Failure {
  std::string message;
  bool bad_input = false;
};

struct InputStatus {
  // No more packets will be delivered, and the counts below are final.
  bool ended = false;
  // The input waits for the engine, so full queues say nothing about load.
  bool back_pressure = false;
  std::vector<QueueStatus> queues;
  std::optional<double> progress;
  std::vector<std::string> warnings;
  std::optional<Failure> failure;
};

// What gives an engine its packets, clock and threads. The agent calls it from one thread at a
// time, in the order below.
class Host {
 public:
  virtual ~Host() = default;

  virtual std::size_t queue_count() const = 0;
  // One Io for each core. The host may enlarge the configuration's buffers.
  virtual std::vector<Io*> prepare(Config& config) = 0;
  // Begins to poll the cores and to deliver packets.
  virtual void start(Engine& engine) = 0;
  virtual void stop_input() = 0;
  // Stops polling the cores and finishes the output. The engine may be destroyed afterwards.
  virtual void halt() = 0;

  // At any time.
  virtual InputStatus input() = 0;
  virtual Nanos now() const = 0;
  virtual double cycles_per_ns() const = 0;
};

}  // namespace flowshift
