#pragma once

#include <optional>
#include <span>

#include "workers/host/host.h"
#include "workers/sched/thread_io.h"

namespace flowshift {

// The threads that poll a host's cores: its own, or those of a program that embeds it.
class ThreadGroup {
 public:
  virtual ~ThreadGroup() = default;

  // Throws ConfigError if it cannot poll so many cores, or not in that way.
  virtual void check(const Config& /*config*/) const {}
  virtual void start(Engine& engine, std::span<ThreadIo* const> ios) = 0;
  // Returns once no core is inside a poll.
  virtual void halt() = 0;
  // Why it ended the run, if it did.
  virtual std::optional<Failure> failure() const { return std::nullopt; }
};

}  // namespace flowshift
