#include "workers/sched/metronome.h"

#include <algorithm>

#include "workers/sched/booking.h"

namespace flowshift {
namespace {

constexpr double kLoadGain = 0.1;
// The formula ignores how long backups sleep and timers overrun, so measured vacations correct it.
constexpr double kCorrectionGain = 0.05;
constexpr double kLeastCorrection = 1.0 / 16;
constexpr double kMostCorrection = 4;
constexpr Nanos kIdleBeforeDormant = 10 * kMillisecond;

}  // namespace

Metronome::Metronome(Engine& engine, Threads& threads)
    : engine_(&engine),
      threads_(&threads),
      settings_(&engine.shared_state().config.scheduling),
      core_states_(engine.shared_state().config.cores),
      thread_states_(settings_->threads) {
  for (std::size_t thread = 0; thread < thread_states_.size(); ++thread) {
    thread_states_[thread] = {.core = static_cast<CoreId>(thread % core_states_.size()),
                              .random = Random(engine.shared_state().config.seed + thread)};
  }
}

Turn Metronome::turn(ThreadId thread) {
  ThreadState& own = thread_states_[thread];
  CoreState& state = core_states_[own.core];
  const Nanos start = threads_->now();
  if (!own.holds_lock) {
    if (!state.lock.try_take()) return stand_by(thread, start);
    begin_visit(thread, state, start);
  }
  if (!poll_core(own.core, *engine_, *threads_)) return end_visit(thread, state, threads_->now());
  state.last_work = threads_->now();
  state.busy += elapsed(start, state.last_work);
  state.is_dormant.store(false, std::memory_order_relaxed);
  return {.worked = true};
}

void Metronome::begin_visit(ThreadId thread, CoreState& state, Nanos now) {
  thread_states_[thread].holds_lock = true;
  state.busy = 0;
  state.vacation = settings_->vacation;
  if (state.left_at == kNever) return;
  state.vacation = elapsed(state.left_at, now);
  ThreadStats& stats = engine_->shared_state().scheduler_stats.threads[thread];
  stats.vacations.add();
  stats.vacation_ns.add(state.vacation);
  stats.squared_vacation_ns.add(state.vacation * state.vacation);
}

Turn Metronome::end_visit(ThreadId thread, CoreState& state, Nanos now) {
  ThreadState& own = thread_states_[thread];
  const Core& core = engine_->core(own.core);
  const bool is_dormant = !core.reads_a_queue() && !core.is_waiting() &&
                          (state.is_dormant.load(std::memory_order_relaxed) ||
                           elapsed(state.last_work, now) >= kIdleBeforeDormant);
  state.is_dormant.store(is_dormant, std::memory_order_relaxed);
  // One more poll comes between entering and parking.
  if (is_dormant && state.parked.enter(thread)) return {};

  const Turn rest = is_dormant
                        ? Turn{.rest = Turn::Rest::kParked, .until = core.next_poll()}
                        : Turn{.rest = Turn::Rest::kAsleep, .until = now + short_sleep(state)};
  state.left_at = is_dormant ? kNever : now;
  own.holds_lock = false;
  state.lock.release();
  return rest;
}

// A core's last holder always comes back to it, so none is left without a thread. Dormant cores
// keep all theirs, or those would gather at the few that work.
Turn Metronome::stand_by(ThreadId thread, Nanos now) {
  ThreadState& own = thread_states_[thread];
  const auto is_awake = [&](CoreId core) {
    return !core_states_[core].is_dormant.load(std::memory_order_relaxed);
  };
  if (is_awake(own.core)) {
    engine_->shared_state().scheduler_stats.threads[thread].missed_locks.add();
    const auto other = static_cast<CoreId>(own.random.below(core_states_.size()));
    if (is_awake(other)) own.core = other;
  }
  return {.rest = Turn::Rest::kAsleep, .until = now + settings_->long_sleep};
}

// With m threads, the target times m (1 - load) / (1 - load^m). That quotient is m over the sum of
// the first m powers of the load, which holds at saturation too.
Nanos Metronome::short_sleep(CoreState& state) const {
  const auto target = static_cast<double>(settings_->vacation);
  const auto vacation = static_cast<double>(state.vacation);
  const auto busy = static_cast<double>(state.busy);
  state.load += kLoadGain * (busy / std::max(vacation + busy, 1.0) - state.load);
  // A thread that lost its CPU says nothing about the next sleep, so an error counts only so far.
  const double error = std::max(1 - vacation / target, -4.0);
  state.correction = std::clamp(state.correction * (1 + kCorrectionGain * error), kLeastCorrection,
                                kMostCorrection);
  double powers = 0;
  for (std::size_t i = 0; i < settings_->threads_per_queue; ++i) powers = powers * state.load + 1;
  const auto threads = static_cast<double>(settings_->threads_per_queue);
  return static_cast<Nanos>(state.correction * target * threads / powers);
}

}  // namespace flowshift
