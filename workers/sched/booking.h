#pragma once

#include "workers/sched/scheduler.h"

namespace flowshift {

// Runs `work` on a core that the caller holds. If it returns true, the time is added to the core's
// load. Load is processing time, and not a thread's: a core has many threads, and a thread many
// cores.
template <typename Work>
bool work_as(CoreId core, Engine& engine, Threads& threads, Work work) {
  CoreContext& core_context = engine.shared_state().core_context(core);
  const std::uint64_t executed = core_context.stats.executed.get();
  const Nanos start = core_context.io->now();
  threads.account(Chore::kPoll, 1);
  const bool worked = work(engine.core(core));
  threads.end_poll(core);
  if (!worked) return false;
  const Nanos took = elapsed(start, core_context.io->now());
  core_context.stats.busy_ns.add(took);
  core_context.stats.polls.record(core_context.stats.executed.get() - executed, took);
  return true;
}

inline bool poll_core(CoreId core, Engine& engine, Threads& threads) {
  return work_as(core, engine, threads, [](Core& held) { return held.poll(); });
}

}  // namespace flowshift
