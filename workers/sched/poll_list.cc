#include "workers/sched/poll_list.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

namespace flowshift {
namespace {

// Delays, as shares of their limits.
constexpr std::uint32_t kAtLimit = 256;
constexpr std::uint32_t kLate = kAtLimit / 2;
constexpr std::uint32_t kHasTime = kAtLimit / 8;

// Each wake-up is a system call on a thread that is behind already.
constexpr std::size_t kMostGrowth = 16;

// A thread seldom falls this far behind by chance, so it asks for help then, even under a loose
// SLO. But behind the cheapest chains, one round of full bursts takes some tens of microseconds.
constexpr std::size_t kMostPacketsBehind = 128;
constexpr Nanos kLongestRound = 40 * kMicrosecond;

std::uint32_t share_of(std::uint64_t amount, std::uint64_t limit) {
  return amount >= limit ? kAtLimit : amount * kAtLimit / limit;
}

}  // namespace

PollList::PollList(Engine& engine, CoreId self)
    : engine_(&engine),
      reflex_(&engine.shared_state().reflex),
      self_(self),
      own_(&reflex_->thread(self)),
      io_(engine.shared_state().core_context(self).io) {
  cores_.reserve(reflex_->size());
  take_new_cores();
}

Nanos PollList::next_poll(Nanos now) const {
  Nanos next = is_distributing_ ? now + kRetry : kNever;
  for (const CoreId core : cores_) next = std::min(next, engine_->core(core).next_poll());
  return next;
}

bool PollList::exchange_cores_now() {
  const std::size_t taken = own_->has_new_cores ? take_new_cores() : 0;
  if (taken != 0) io_->account(Work::kTakeCore, taken);

  const std::size_t awake = reflex_->awake();
  const bool has_new_number = std::exchange(awake_, awake) != awake;
  own_->is_up = self_ < awake;
  if (has_new_number || awake == reflex_->size() || self_ >= awake) is_distributing_ = true;
  if (is_distributing_) {
    distribute_cores();
  } else if (is_late_ && taken == 0 && reflex_->is_on()) {
    seek_help();
  }
  is_late_ = false;
  own_->cores.store(cores_.size(), std::memory_order_relaxed);
  return taken != 0;
}

std::size_t PollList::take_new_cores() {
  own_->has_new_cores = false;
  const std::size_t before = cores_.size();
  reflex_->cores_of(self_).for_each([&](CoreId core) {
    if (std::ranges::count(cores_, core) != 0) return;
    cores_.push_back(core);
    emptied_at_[core] = worked_;
  });
  return cores_.size() - before;
}

// With all threads awake, each has its own core, as under static RSS. A core stays here until its
// next thread is running, so it is never left unpolled for the time of a wake-up.
void PollList::distribute_cores() {
  is_distributing_ = false;
  for (std::size_t i = cores_.size(); i-- != 0;) {
    const auto thread = static_cast<CoreId>(cores_[i] % awake_);
    if (thread == self_) continue;
    if (reflex_->thread(thread).is_up) {
      pass(cores_[i], thread);
    } else {
      is_distributing_ = true;
    }
  }
}

// It passes the core that it has had longest, so each in turn stays until it has caught up.
void PollList::seek_help() {
  std::optional<std::tuple<std::uint32_t, std::uint32_t, CoreId>> best;
  for (const CoreId number : core_ids(awake_)) {
    const Reflex::Thread& other = reflex_->thread(number);
    const std::tuple rank(other.cores.load(std::memory_order_relaxed),
                          other.delay.load(std::memory_order_relaxed), number);
    if (number == self_ || !other.is_up || other.has_new_cores || std::get<1>(rank) > kHasTime)
      continue;
    best = std::min(rank, best.value_or(rank));
  }
  if (best) {
    pass(cores_.front(), std::get<CoreId>(*best));
  } else if (own_->delay.load(std::memory_order_relaxed) >= kAtLimit) {
    wake_more_threads();
  }
}

void PollList::wake_more_threads() {
  const std::size_t wanted = std::min(kMostGrowth * awake_, reflex_->size());
  if (!reflex_->change_awake(awake_, wanted)) return;
  own_->recruitments.add();
  for (std::size_t thread = awake_; thread < wanted; ++thread) {
    engine_->shared_state().core_context(thread).io->wake();
  }
}

void PollList::pass(CoreId core, CoreId to) {
  std::erase(cores_, core);
  first_ = 0;
  emptied_at_.fill(worked_);
  own_->passes.add();
  reflex_->pass(core, to);
  engine_->shared_state().core_context(to).io->wake();
}

// A poll that took far longer than its packets should have means that the thread lost its CPU.
void PollList::note_poll(CoreId id, Nanos took) {
  Core& core = engine_->core(id);
  if (!core.is_behind()) emptied_at_[id] = worked_;
  if (took == 0) return;
  const std::uint64_t executed = engine_->shared_state().core_context(id).stats.executed.get();
  const std::uint64_t packets = executed - std::exchange(executed_[id], executed);
  worked_ += std::min(took, 2 * (kQuantum + packets * core.executor().sampler().typical_cost()));
}

void PollList::watch_delay(bool worked) {
  const std::uint32_t delay = worked ? measure_delay() : 0;
  own_->delay.store(delay, std::memory_order_relaxed);
  is_late_ = delay >= kLate && cores_.size() > 1;
}

std::uint32_t PollList::measure_delay() const {
  Nanos input = 0;
  Nanos regular = 0;
  Nanos costliest = 0;
  std::size_t packets = 0;
  for (const CoreId id : cores_) {
    Core& core = engine_->core(id);
    const Nanos cost = core.executor().sampler().typical_cost();
    const std::size_t backlog = core.regular_backlog();
    input = std::max(input, worked_ - emptied_at_[id]);
    regular += backlog * cost;
    costliest = std::max(costliest, cost);
    packets += backlog;
  }
  const Reflex::Limits limits = reflex_->limits();
  const Nanos input_limit =
      std::min(limits.input, std::max(kLongestRound, kMostPacketsBehind * costliest));
  // A packet waits for the ones in progress on any number of threads.
  return std::max(
      {share_of(elapsed(2 * costliest, input), input_limit), share_of(regular, limits.regular),
       share_of(packets,
                std::min(kMostPacketsBehind, engine_->shared_state().regular_limit() / 4))});
}

}  // namespace flowshift
