#include "workers/sched/thread_pool.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

std::size_t home_for(std::size_t thread, const SchedulingConfig& settings) {
  if (!settings.has_dispatchers()) return thread / settings.group;
  const bool is_central = settings.discipline == SchedulingConfig::Discipline::kCentral;
  return is_central ? std::min(thread, settings.dispatchers) : thread;
}

bool allows_stealing(const SchedulingConfig& settings) {
  return settings.has_dispatchers() ? settings.discipline == SchedulingConfig::Discipline::kStealing
                                    : settings.mode == SchedulingConfig::Mode::kStealing;
}

}  // namespace

ThreadPool::ThreadPool(Engine& engine, Threads& threads)
    : engine_(&engine), threads_(&threads), pollers_(engine.shared_state().config.planned_cores()) {
  const SchedulingConfig& settings = engine.shared_state().config.scheduling;
  steals_ = allows_stealing(settings);
  first_working_home_ = settings.has_dispatchers() ? settings.dispatchers : 0;
  for (std::size_t thread = 0; thread < settings.threads; ++thread) {
    members_.push_back({.home = home_for(thread, settings)});
  }
  sleepers_ = std::vector<Sleepers>(members_.back().home + 1);
}

Turn ThreadPool::turn(ThreadId thread) {
  auto& [home, is_polling] = members_[thread];
  sleepers_[home].leave(thread);
  finish(thread);

  RxPoller* poller = poller_of(home);
  if (poller != nullptr && std::exchange(is_polling, false)) {
    poller->lock.release();
  } else if (poller != nullptr && poller->lock.try_take()) {
    is_polling = true;
    return {.worked = poller->poll(static_cast<CoreId>(home), *engine_, *threads_)};
  }
  if (const std::optional<Turn> done = work(thread)) return *done;

  sleepers_[home].enter(thread);
  Nanos until = next_work(thread);
  if (poller != nullptr) {
    until = std::min(until, poller->lock.is_taken() ? threads_->now() + kRetry : poller->due());
  }
  return {.rest = Turn::Rest::kIdle, .until = until};
}

void ThreadPool::notify(CoreId core) {
  if (RxPoller* poller = poller_of(core)) {
    poller->ring();
    wake_at(core);
  } else if (const auto home = announce(core)) {
    // Whoever is polling looks for work next, and has less far to come.
    if (const RxPoller* its = poller_of(*home); its == nullptr || !its->lock.is_taken())
      wake_at_or_elsewhere(*home);
  }
}

void ThreadPool::pass_on(ThreadId thread) {
  const std::size_t home = home_of(thread);
  if (next_work(thread) != kNever) {
    wake_at_or_elsewhere(home);
  } else if (const RxPoller* poller = poller_of(home);
             poller != nullptr && poller->due() <= threads_->now()) {
    wake_at(home);
  }
}

void ThreadPool::wake_at_or_elsewhere(std::size_t home) {
  if (sleepers_[home].wake_one(*threads_) || !steals_) return;
  for (std::size_t other = first_working_home_; other < sleepers_.size(); ++other) {
    if (sleepers_[other].wake_one(*threads_)) return;
  }
}

}  // namespace flowshift
