#include "workers/sched/sharing.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

constexpr Nanos kLongWait = kMillisecond;
constexpr Nanos kLongTurn = 4 * kQuantum;

}  // namespace

Sharing::Sharing(Engine& engine, Threads& threads)
    : ThreadPool(engine, threads),
      run_queue_(engine, threads, home_count(),
                 [this](CoreId task) { return home_for_task(task); }),
      thread_states_(engine.shared_state().config.scheduling.threads) {}

std::size_t Sharing::home_for_task(CoreId task) const {
  const SharedState& shared_state = engine().shared_state();
  if (!shared_state.config.scheduling.has_dispatchers()) return shared_state.tasks.pool_of(task);
  const std::size_t dispatchers = shared_state.config.planned_cores();
  return dispatchers + (task - dispatchers) % (home_count() - dispatchers);
}

std::optional<Turn> Sharing::work(ThreadId thread) {
  const Nanos now = threads().now();
  const std::size_t home = home_of(thread);
  std::optional<CoreId> task = run_queue_.take(home, now);
  for (std::size_t i = 1; !task && steals(thread) && i < home_count(); ++i) {
    task = run_queue_.take((home + i) % home_count(), now);
    if (task) engine().shared_state().scheduler_stats.threads[thread].steals.add();
  }
  if (!task) return std::nullopt;
  thread_states_[thread].task = task;
  pass_on(thread);
  const bool worked = poll_core(*task, engine(), threads());
  if (worked && elapsed(run_queue_.since(*task), now) > kLongWait) catch_up(*task, now);
  return Turn{.worked = worked};
}

// Behind a long queue, fewer claims do more for every packet than a strict order of arrival would.
void Sharing::catch_up(CoreId task, Nanos began) {
  if (engine().shared_state().config.serves_priority_first()) return;
  while (elapsed(began, threads().now()) < kLongTurn &&
         engine().core(task).oldest_arrival() != kNever) {
    if (!poll_core(task, engine(), threads())) return;
  }
}

// A task's home thread may have gone to rest while a thief had it.
void Sharing::finish(ThreadId thread) {
  const std::optional<CoreId> task = std::exchange(thread_states_[thread].task, std::nullopt);
  if (!task) return;
  const bool is_posted = run_queue_.repost_if_busy(*task) || run_queue_.park(*task);
  if (is_posted && run_queue_.home_of(*task) != home_of(thread)) wake_at(run_queue_.home_of(*task));
}

Nanos Sharing::next_work(ThreadId thread) const {
  if (!steals(thread)) return run_queue_.oldest(home_of(thread));
  Nanos first = kNever;
  for (std::size_t home = 0; home < home_count(); ++home)
    first = std::min(first, run_queue_.oldest(home));
  return first;
}

std::optional<std::size_t> Sharing::announce(CoreId task) {
  return run_queue_.ring(task) ? std::optional(run_queue_.home_of(task)) : std::nullopt;
}

}  // namespace flowshift
