#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/engine/engine.h"

namespace flowshift {

// The cores that one thread polls, and that thread's part in the Reflex. When its packets begin to
// wait, it passes a core to an awake thread that has time. If there is none, it wakes the sleepers.
class PollList {
 public:
  PollList(Engine& engine, CoreId self);

  // One round of polls, each by `poll(core, runs_regular)`, which returns how long the core worked.
  // After half a quantum of work the other cores only look for priority packets, and the next round
  // begins with them. So a priority packet waits about as long as on a thread with one core.
  template <typename Poll>
  bool poll_round(Poll poll) {
    const bool has_new_cores = exchange_cores();
    if (cores_.size() == 1 && !reflex_->is_on()) return poll(cores_[0], true) != 0 || has_new_cores;
    Nanos busy = 0;
    Nanos on_priority = 0;
    std::size_t index = first_;
    for (std::size_t left = cores_.size(); left != 0; --left) {
      const CoreId core = cores_[index];
      const bool runs_regular = busy < kQuantum / 2;
      if (!runs_regular && !engine_->core(core).seeks_priority()) break;
      // Priority packets alone may be too many, and then the delay must be looked at soon.
      if (on_priority >= 2 * kQuantum) {
        first_ = index;
        break;
      }
      const Nanos took = poll(core, runs_regular);
      note_poll(core, took);
      busy += took;
      if (++index == cores_.size()) index = 0;
      if (runs_regular) {
        first_ = index;
      } else {
        on_priority += took;
      }
    }
    watch_delay(busy != 0);
    return busy != 0 || has_new_cores;
  }

  // After a round without work: when to poll again, unless the thread is woken.
  Nanos next_poll(Nanos now) const;
  // It is not needed, so it should give up its CPU without spinning.
  bool is_parked() const { return cores_.empty() && self_ >= awake_; }
  std::span<const CoreId> cores() const { return cores_; }

 private:
  bool exchange_cores() {
    const bool is_due = is_distributing_ || is_late_ || awake_ != reflex_->awake() ||
                        own_->has_new_cores.load(std::memory_order_relaxed);
    return is_due && exchange_cores_now();
  }
  bool exchange_cores_now();
  std::size_t take_new_cores();
  void distribute_cores();
  void seek_help();
  void wake_more_threads();
  void pass(CoreId core, CoreId to);
  void note_poll(CoreId id, Nanos took);
  void watch_delay(bool worked);
  std::uint32_t measure_delay() const;

  Engine* engine_;
  Reflex* reflex_;
  CoreId self_;
  Reflex::Thread* own_;
  Io* io_;
  std::vector<CoreId> cores_;  // In the order that it got them, and reserved for all.
  std::size_t first_ = 0;      // Where the next round begins.
  std::size_t awake_ = 0;      // Reflex::awake(), as last seen.
  bool is_distributing_ = false;
  bool is_late_ = false;

  // No port tells cheaply how long its packets have waited. But none has waited for longer than the
  // thread has worked since it last emptied that input, so it keeps a clock of its work.
  Nanos worked_ = 0;
  std::array<Nanos, kMaxCores> emptied_at_{};
  std::array<std::uint64_t, kMaxCores> executed_{};
};

}  // namespace flowshift
