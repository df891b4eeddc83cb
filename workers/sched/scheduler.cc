#include "workers/sched/scheduler.h"

#include "workers/sched/corec.h"
#include "workers/sched/hermes.h"
#include "workers/sched/metronome.h"
#include "workers/sched/sharing.h"

namespace flowshift {
namespace {

std::unique_ptr<Scheduler> metronome_unless_timers_are_late(Engine& engine, Threads& threads) {
  const SchedulingConfig& settings = engine.shared_state().config.scheduling;
  if (const Nanos lateness = settings.may_poll ? threads.timer_lateness() : 0;
      lateness >= settings.vacation) {
    engine.shared_state().scheduler_stats.unbearable_lateness.set(lateness);
    return nullptr;
  }
  return std::make_unique<Metronome>(engine, threads);
}

}  // namespace

std::unique_ptr<Scheduler> make_scheduler(Engine& engine, Threads& threads) {
  using enum SchedulingConfig::Mode;
  const SchedulingConfig& settings = engine.shared_state().config.scheduling;
  if (settings.mode == kDedicated) return nullptr;
  if (settings.mode == kMetronome) return metronome_unless_timers_are_late(engine, threads);
  if (settings.mode == kHermes) return std::make_unique<Hermes>(engine, threads);
  if (settings.unordered) return std::make_unique<Corec>(engine, threads);
  return std::make_unique<Sharing>(engine, threads);
}

}  // namespace flowshift
