#include "workers/sched/run_queue.h"

#include <algorithm>

#include "workers/sched/sleepers.h"

namespace flowshift {
namespace {

// Head starts, and not ranks, so that nothing starves.
constexpr Nanos kPriorityHeadStart = 10 * kMillisecond;
constexpr Nanos kOwnHeadStart = 5 * kMicrosecond;

}  // namespace

RunQueue::RunQueue(Engine& engine, Threads& threads, std::size_t homes,
                   const std::function<std::size_t(CoreId)>& home_of)
    : engine_(&engine), threads_(&threads), homes_(homes) {
  const TaskMap& map = engine.shared_state().tasks;
  map.tasks().for_each([&](CoreId task) {
    slots_[task].home = home_of(task);
    if (map.has_priority(task)) priority_.add(task);
  });
}

bool RunQueue::ring(CoreId task) {
  if (slots_[task].state.exchange(State::kRung) != State::kParked) return false;
  post(task, threads_->now());
  return true;
}

void RunQueue::post(CoreId task, Nanos since) {
  since_[task].store(since, std::memory_order_relaxed);
  homes_[home_of(task)].posted |= bit(task);
}

std::optional<CoreId> RunQueue::take(std::size_t home, Nanos now, CoreSet own) {
  std::atomic<std::uint64_t>& posted = homes_[home].posted;
  while (true) {
    std::optional<CoreId> best;
    Nanos longest = 0;
    CoreSet(posted.load()).for_each([&](CoreId task) {
      const Nanos from = since(task);
      if (from > now) return;
      const Nanos wait = now - from + (priority_.contains(task) ? kPriorityHeadStart : 0) +
                         (own.contains(task) ? kOwnHeadStart : 0);
      if (best && wait <= longest) return;
      best = task;
      longest = wait;
    });
    if (!best) return std::nullopt;
    // It fails only because another thread got a task.
    if ((posted.fetch_and(~bit(*best)) & bit(*best)) == 0) continue;
    slots_[*best].state.exchange(State::kTaken);
    threads_->account_claim(home);
    return best;
  }
}

bool RunQueue::repost_if_busy(CoreId task) {
  const Core& core = engine_->core(task);
  if (const Nanos arrival = core.oldest_arrival(); arrival != kNever) {
    post(task, std::min(arrival, threads_->now()));
  } else if (core.is_waiting()) {
    post(task, threads_->now() + kRetry);
  } else {
    return false;
  }
  return true;
}

bool RunQueue::park(CoreId task) {
  State taken = State::kTaken;
  if (slots_[task].state.compare_exchange_strong(taken, State::kParked)) return false;
  post(task, threads_->now());
  return true;
}

Nanos RunQueue::oldest(std::size_t home) const {
  Nanos first = kNever;
  CoreSet(homes_[home].posted.load()).for_each([&](CoreId task) {
    first = std::min(first, since(task));
  });
  return first;
}

std::size_t RunQueue::waiting_since(std::size_t home, Nanos time) const {
  std::size_t count = 0;
  CoreSet(homes_[home].posted.load()).for_each([&](CoreId task) {
    if (since(task) <= time) ++count;
  });
  return count;
}

}  // namespace flowshift
