#include "workers/sched/hermes.h"

#include <algorithm>
#include <utility>

namespace flowshift {
namespace {

constexpr ThreadId kLendingThread = 0;

// How long a thread without work keeps its CPU: Shenango's 2 us in 5.
constexpr Nanos linger_for(Nanos interval) { return interval * 2 / 5; }

}  // namespace

Hermes::Hermes(Engine& engine, Threads& threads)
    : engine_(&engine),
      threads_(&threads),
      settings_(&engine.shared_state().config.scheduling),
      run_queue_(engine, threads, engine.shared_state().config.chains.size(),
                 [&](CoreId task) { return engine.shared_state().tasks.chain_of(task); }),
      core_allocator_(engine, threads, run_queue_),
      pollers_(settings_->dispatchers),
      workers_(settings_->threads),
      lingering_(engine.shared_state().config.chains.size()) {}

void Hermes::notify(CoreId core) {
  if (core < pollers_.size()) {
    threads_->wake(core);
  } else if (run_queue_.ring(core)) {
    announce(core);
  }
}

void Hermes::announce(CoreId task) {
  core_allocator_.note_change();
  if (!lingering_[run_queue_.home_of(task)].wake_one(*threads_)) threads_->wake(kLendingThread);
}

Turn Hermes::dispatch(ThreadId thread) {
  bool worked = pollers_[thread].poll(thread, *engine_, *threads_);
  Nanos until = pollers_[thread].due();
  if (thread == kLendingThread) {
    worked = read_notes() || worked;
    until = std::min(until, core_allocator_.lend());
  }
  return {.worked = worked, .rest = Turn::Rest::kIdle, .until = until};
}

bool Hermes::read_notes() {
  if (settings_->variant == SchedulingConfig::Variant::kIndirect) return false;
  bool any = false;
  for (std::size_t thread = pollers_.size(); thread < workers_.size(); ++thread) {
    const std::size_t count = workers_[thread].notes.drain([&](const Note& note) {
      if (note.parks && run_queue_.park(note.task)) announce(note.task);
    });
    if (count == 0) continue;
    any = true;
    threads_->account(Chore::kReadNote, count);
    if (settings_->variant != SchedulingConfig::Variant::kPriority) continue;
    core_allocator_.note_change();
    threads_->account(Chore::kSendNote, 1);
    threads_->wake(static_cast<ThreadId>(thread));
  }
  return any;
}

Turn Hermes::run_tasks(ThreadId thread) {
  Worker& worker = workers_[thread];
  if (worker.chain != CoreAllocator::kNobody) lingering_[worker.chain].leave(thread);
  if (const auto task = std::exchange(worker.task, std::nullopt)) put_back(worker, *task);
  if (settings_->variant == SchedulingConfig::Variant::kPriority && worker.notes.backlog() != 0) {
    return {.rest = Turn::Rest::kIdle};
  }

  const Nanos now = threads_->now();
  follow_loan(thread, now);
  if (worker.chain == CoreAllocator::kNobody) return {.rest = Turn::Rest::kParked};
  const std::optional<CoreId> task =
      run_queue_.take(worker.chain, now, CoreSet(worker.own.load(std::memory_order_relaxed)));
  if (!task) return linger(thread, now);
  adopt(thread, *task);
  return {.worked = poll_core(*task, *engine_, *threads_)};
}

void Hermes::put_back(Worker& worker, CoreId task) {
  using enum SchedulingConfig::Variant;
  const bool is_dry = !run_queue_.repost_if_busy(task);
  if (settings_->variant == kIndirect) {
    if (is_dry) run_queue_.park(task);
  } else if (is_dry || settings_->variant == kPriority) {
    threads_->account(Chore::kSendNote, 1);
    require_room(worker.notes.try_send({.task = task, .parks = is_dry}));
    threads_->wake(kLendingThread);
  }
}

// A core is held from its grant on, so the time to wake up counts.
void Hermes::follow_loan(ThreadId thread, Nanos now) {
  Worker& worker = workers_[thread];
  CoreAllocator::Loan& loan = core_allocator_.loan(thread);
  const ChainId chain = loan.chain.load();
  if (chain == CoreAllocator::kNobody) return;
  if (loan.is_waking) loan.is_waking = false;
  if (worker.chain == CoreAllocator::kNobody)
    worker.booked_until = std::max(worker.booked_until, loan.since.load());
  if (std::exchange(worker.chain, chain) != chain) worker.idle_since = kNever;
  engine_->shared_state().scheduler_stats.threads[thread].held_ns.add(
      elapsed(std::exchange(worker.booked_until, now), now));
}

void Hermes::adopt(ThreadId thread, CoreId task) {
  Worker& worker = workers_[thread];
  worker.task = task;
  worker.idle_since = kNever;
  const ThreadId former = std::exchange(last_runners_[task], thread);
  if (former == thread) return;
  workers_[former].own &= ~bit(task);
  worker.own |= bit(task);
  engine_->shared_state().scheduler_stats.threads[thread].steals.add();
}

Turn Hermes::linger(ThreadId thread, Nanos now) {
  Worker& worker = workers_[thread];
  worker.idle_since = std::min(worker.idle_since, now);
  if (const Nanos end = worker.idle_since + linger_for(settings_->interval); now < end) {
    lingering_[worker.chain].enter(thread);
    return {.rest = Turn::Rest::kIdle, .until = std::min(end, run_queue_.oldest(worker.chain))};
  }
  if (!core_allocator_.give_back(thread, worker.chain)) return {};
  worker.chain = CoreAllocator::kNobody;
  return {.rest = Turn::Rest::kParked};
}

}  // namespace flowshift
