// The simulator's threads, and what a scheduler sees of them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "workers/sched/poll_list.h"
#include "workers/sim/simulator.h"

namespace flowshift {

class Simulator::VirtualThread {
 public:
  VirtualThread(Simulator& simulator, ThreadId id)
      : simulator_(simulator), costs_(simulator.model_.costs), id_(id) {
    if (!simulator.scheduler_) list_.emplace(*simulator.engine_, id);
  }

  ThreadId id() const { return id_; }
  Nanos now() const { return clock_; }

  void take_turn() {
    Nanos& next_turn = simulator_.next_turns_[id_];
    next_turn = woken_at_ = kNever;
    is_running_ = true;
    const Nanos start = clock_ = std::max(clock_, simulator_.now_);
    VirtualThread* outer = std::exchange(simulator_.running_, this);
    const Turn turn = simulator_.scheduler_ ? simulator_.scheduler_->turn(id_) : poll_own_cores();
    simulator_.running_ = outer;
    clock_ = std::max(clock_, start + 1);
    if (turn.worked) last_work_ = clock_;
    rest_ = turn.rest;
    const Nanos due = end_of(turn);

    const Disturbances& disturbances = simulator_.model_.disturbances;
    if (disturbances.laggard == id_ || simulator_.random_.chance(disturbances.stall)) {
      // Short stalls are as likely as long ones, on a logarithmic scale.
      clock_ +=
          simulator_.random_.below(disturbances.longest_stall >> simulator_.random_.below(10));
    }
    is_running_ = false;
    next_turn = std::max(due, clock_);
  }

  void wake_at(Nanos time) {
    const bool is_off_cpu = (rest_ == Turn::Rest::kParked && !is_running_) ||
                            (rest_ != Turn::Rest::kParked && elapsed(last_work_, time) > kSpin);
    if (is_off_cpu) time += static_cast<Nanos>(costs_.wake);
    Nanos& next_turn = is_running_ ? woken_at_ : simulator_.next_turns_[id_];
    next_turn = std::min(next_turn, std::max(time, clock_));
  }

  void charge(double nanos) { clock_ += static_cast<Nanos>(std::rint(nanos)); }
  void wait_until(Nanos time) { clock_ = std::max(clock_, time); }

  // Other threads may run in the middle of it.
  void work(double nanos) {
    charge(nanos);
    if (!simulator_.random_.chance(simulator_.model_.disturbances.interleave)) return;
    simulator_.interleave();
    wait_until(simulator_.now_);
  }

 private:
  // As on a real thread with a CPU to itself: it spins this long before it sleeps.
  static constexpr Nanos kSpin = 200 * kMicrosecond;

  Turn poll_own_cores();
  Nanos poll(CoreId core, bool runs_regular);

  Nanos end_of(const Turn& turn) const {
    if (turn.rest == Turn::Rest::kNone) return clock_;
    if (turn.rest == Turn::Rest::kAsleep) return turn.until + static_cast<Nanos>(costs_.timer);
    return std::min(turn.until, woken_at_);
  }

  Simulator& simulator_;
  const Costs& costs_;
  ThreadId id_;
  std::optional<PollList> list_;  // Without a scheduler.
  Nanos clock_ = 0;
  Nanos last_work_ = 0;
  Nanos woken_at_ = kNever;
  Turn::Rest rest_ = Turn::Rest::kNone;
  bool is_running_ = false;
};

class Simulator::VirtualThreads final : public Threads {
 public:
  explicit VirtualThreads(Simulator& simulator)
      : simulator_(simulator), costs_(simulator.model_.costs) {}

  Nanos now() override { return simulator_.callers_time(); }
  void wake(ThreadId thread) override { simulator_.threads_[thread]->wake_at(now()); }
  Nanos timer_lateness() override { return static_cast<Nanos>(costs_.timer); }

  void account(Chore chore, std::size_t count) override {
    simulator_.running_->charge(cost_of(chore) * static_cast<double>(count));
  }

  // A queue's cache line comes to one thread at a time, so claims on it wait for each other.
  void account_claim(std::size_t queue) override {
    VirtualThread& caller = *simulator_.running_;
    auto& [last_caller, free_at] = queues_[queue];
    if (std::exchange(last_caller, caller.id()) == caller.id()) return;
    caller.wait_until(free_at);
    caller.charge(costs_.claim);
    free_at = caller.now();
  }

 private:
  // Gupta's measurements of Hermes: a scan for each thread, and a look at the heap.
  static constexpr double kScan = 17;
  static constexpr double kHeapCheck = 14.9;

  double cost_of(Chore chore) const {
    switch (chore) {
      case Chore::kPoll:
        return std::max(costs_.poll, 1.0);
      case Chore::kScan:
        return kScan;
      case Chore::kHeapCheck:
        return kHeapCheck;
      case Chore::kSendNote:
        return costs_.ring_push;
      case Chore::kReadNote:
        return costs_.ring_pop;
    }
    return 0;
  }

  Simulator& simulator_;
  const Costs& costs_;
  std::array<std::pair<ThreadId, Nanos>, kMaxCores> queues_{};
};

inline Turn Simulator::VirtualThread::poll_own_cores() {
  if (!list_) return {.rest = Turn::Rest::kParked};
  const bool was_parked = list_->is_parked();
  if (list_->poll_round(
          [this](CoreId core, bool runs_regular) { return poll(core, runs_regular); }))
    return {.worked = true};
  if (list_->is_parked()) return {.rest = Turn::Rest::kParked};
  // A thread that was woken to help spins until it has been given a core.
  if (was_parked) last_work_ = clock_;
  return {.rest = Turn::Rest::kIdle, .until = list_->next_poll(clock_)};
}

// Returns how long the core worked.
inline Nanos Simulator::VirtualThread::poll(CoreId core, bool runs_regular) {
  const SharedState& shared_state = simulator_.engine_->shared_state();
  const Counter& executed = shared_state.core_context(core).stats.executed;
  const std::uint64_t before = executed.get();
  const Nanos start = clock_;
  simulator_.host_of_scheduler_->account(Chore::kPoll, 1);
  if (!simulator_.engine_->core(core).poll(runs_regular)) return 0;
  CoreStats& own = shared_state.core_context(id_).stats;
  own.busy_ns.add(clock_ - start);
  own.polls.record(executed.get() - before, clock_ - start);
  return clock_ - start;
}

}  // namespace flowshift
