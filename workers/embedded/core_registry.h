#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workers/embedded/core_slot.h"
#include "workers/sched/thread_group.h"

namespace flowshift::embedded {

// The cores and receive queues that the program has brought.
class CoreRegistry final : public ThreadGroup {
 public:
  // For the program. It adds cores only until the worker is configured.
  CoreSlot& add(std::optional<Sources> sources);
  void set_failure(std::string why);
  bool has_packets_waiting() const;
  // Once the host is gone.
  void release_sources() { queues_.clear(); }

  // For the host.
  void check(const Config& config) const override;
  void start(Engine& engine, std::span<ThreadIo* const> ios) override;
  void halt() override;
  std::optional<Failure> failure() const override;

  CoreSlot& core_slot(CoreId core) { return core_slots_[core]; }
  const std::vector<Sources>& queues() const { return queues_; }

 private:
  mutable std::mutex mutex_;  // Guards the failure.
  std::optional<Failure> failure_;
  const Reflex* reflex_ = nullptr;  // While the cores run.
  std::deque<CoreSlot> core_slots_;
  std::vector<Sources> queues_;
};

}  // namespace flowshift::embedded
