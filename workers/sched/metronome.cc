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
      beats_(engine.shared_state().config.cores),
      visitors_(settings_->threads) {
  for (std::size_t thread = 0; thread < visitors_.size(); ++thread) {
    visitors_[thread] = {.core = static_cast<CoreId>(thread % beats_.size()),
                         .random = Random(engine.shared_state().config.seed + thread)};
  }
}

Turn Metronome::turn(ThreadId thread) {
  Visitor& visitor = visitors_[thread];
  Beat& beat = beats_[visitor.core];
  const Nanos start = threads_->now();
  if (!visitor.holds_it) {
    if (!beat.lock.try_take()) return stand_by(thread, start);
    begin_visit(thread, beat, start);
  }
  if (!poll_core(visitor.core, *engine_, *threads_))
    return end_visit(thread, beat, threads_->now());
  beat.last_work = threads_->now();
  beat.busy += elapsed(start, beat.last_work);
  beat.is_dormant.store(false, std::memory_order_relaxed);
  return {.worked = true};
}

void Metronome::begin_visit(ThreadId thread, Beat& beat, Nanos now) {
  visitors_[thread].holds_it = true;
  beat.busy = 0;
  beat.vacation = settings_->vacation;
  if (beat.left_at == kNever) return;
  beat.vacation = elapsed(beat.left_at, now);
  ThreadStats& stats = engine_->shared_state().scheduler_stats.threads[thread];
  stats.vacations.add();
  stats.vacation_ns.add(beat.vacation);
  stats.squared_vacation_ns.add(beat.vacation * beat.vacation);
}

Turn Metronome::end_visit(ThreadId thread, Beat& beat, Nanos now) {
  Visitor& visitor = visitors_[thread];
  const Core& core = engine_->core(visitor.core);
  const bool is_dormant = !core.reads_a_queue() && !core.is_waiting() &&
                          (beat.is_dormant.load(std::memory_order_relaxed) ||
                           elapsed(beat.last_work, now) >= kIdleBeforeDormant);
  beat.is_dormant.store(is_dormant, std::memory_order_relaxed);
  // One more poll comes between entering and parking.
  if (is_dormant && beat.parked.enter(thread)) return {};

  const Turn rest = is_dormant
                        ? Turn{.rest = Turn::Rest::kParked, .until = core.next_poll()}
                        : Turn{.rest = Turn::Rest::kAsleep, .until = now + short_sleep(beat)};
  beat.left_at = is_dormant ? kNever : now;
  visitor.holds_it = false;
  beat.lock.release();
  return rest;
}

// A core's last holder always comes back to it, so none is left without a thread. Dormant cores
// keep all theirs, or those would gather at the few that work.
Turn Metronome::stand_by(ThreadId thread, Nanos now) {
  Visitor& visitor = visitors_[thread];
  const auto is_awake = [&](CoreId core) {
    return !beats_[core].is_dormant.load(std::memory_order_relaxed);
  };
  if (is_awake(visitor.core)) {
    engine_->shared_state().scheduler_stats.threads[thread].missed_locks.add();
    const auto other = static_cast<CoreId>(visitor.random.below(beats_.size()));
    if (is_awake(other)) visitor.core = other;
  }
  return {.rest = Turn::Rest::kAsleep, .until = now + settings_->long_sleep};
}

// With m threads, the target times m (1 - load) / (1 - load^m). That quotient is m over the sum of
// the first m powers of the load, which holds at saturation too.
Nanos Metronome::short_sleep(Beat& beat) const {
  const auto target = static_cast<double>(settings_->vacation);
  const auto vacation = static_cast<double>(beat.vacation);
  const auto busy = static_cast<double>(beat.busy);
  beat.load += kLoadGain * (busy / std::max(vacation + busy, 1.0) - beat.load);
  // A thread that lost its CPU says nothing about the next sleep, so an error counts only so far.
  const double error = std::max(1 - vacation / target, -4.0);
  beat.correction = std::clamp(beat.correction * (1 + kCorrectionGain * error), kLeastCorrection,
                               kMostCorrection);
  double powers = 0;
  for (std::size_t i = 0; i < settings_->threads_per_queue; ++i) powers = powers * beat.load + 1;
  const auto threads = static_cast<double>(settings_->threads_per_queue);
  return static_cast<Nanos>(beat.correction * target * threads / powers);
}

}  // namespace flowshift
