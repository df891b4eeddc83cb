#include "workers/sched/core_allocator.h"

#include <algorithm>
#include <functional>

namespace flowshift {
namespace {

// After so many intervals without any core, a chain takes one for a turn, whoever is guaranteed it.
// Otherwise it could neither show its load nor answer a hand-off's fence.
constexpr Nanos kIntervalsUntilStarving = 20;

}  // namespace

CoreAllocator::CoreAllocator(Engine& engine, Threads& threads, const RunQueue& run_queue)
    : threads_(&threads),
      run_queue_(&run_queue),
      settings_(&engine.shared_state().config.scheduling),
      scheduler_stats_(&engine.shared_state().scheduler_stats),
      loans_(settings_->threads),
      borrowers_(engine.shared_state().config.chains.size()) {
  for (const ChainId chain : chains()) {
    const std::size_t most = engine.shared_state().config.chains[chain].max_cores;
    borrowers_[chain].most = most != 0 ? most : loans_.size();
  }
  heap_.reserve(borrowers_.size());
  waiting_list_.reserve(borrowers_.size());
}

Nanos CoreAllocator::lend() {
  const Nanos now = threads_->now();
  const bool uses_heap = settings_->variant == SchedulingConfig::Variant::kPriority;
  if (uses_heap ? check_heap(now) : scan(now)) serve_congested(now);

  // Loans are read before the run queue: a thread puts its task back before it gives itself back.
  bool is_quiet = lent() == 0;
  for (const ChainId chain : chains()) {
    const Nanos oldest = run_queue_->oldest(chain);
    if (oldest <= now && borrowers_[chain].held.load() == 0) serve(chain, now);
    is_quiet = is_quiet && oldest == kNever;
  }
  if (is_quiet) return kNever;
  if (uses_heap && heap_.empty()) return now + settings_->interval;
  const Nanos since = uses_heap ? heap_.front().first : last_scan_;
  return (since + settings_->interval > now ? since : now) + settings_->interval;
}

// A task that was there at the last scan shows congestion, unless a thread is on its way to it.
bool CoreAllocator::scan(Nanos now) {
  if (elapsed(last_scan_, now) < settings_->interval) return false;
  threads_->account(Chore::kScan, loans_.size() - settings_->dispatchers);
  for (const ChainId chain : chains()) {
    const std::size_t stale = run_queue_->waiting_since(chain, last_scan_);
    const auto is_coming = [&](const Loan& loan) { return loan.is_waking && loan.chain == chain; };
    borrowers_[chain].is_congested =
        stale != 0 && std::cmp_greater(stale, std::ranges::count_if(loans_, is_coming));
  }
  last_scan_ = now;
  return true;
}

// Chains by the later of their oldest task and their last grant. Mostly, only the top is read.
bool CoreAllocator::check_heap(Nanos now) {
  if (has_changed_.load() && has_changed_.exchange(false)) {
    heap_.clear();
    for (const ChainId chain : chains()) {
      if (const Nanos oldest = run_queue_->oldest(chain); oldest != kNever)
        heap_.emplace_back(std::max(oldest, borrowers_[chain].last_grant), chain);
    }
    std::ranges::make_heap(heap_, std::greater());
  }
  threads_->account(Chore::kHeapCheck, 1);
  const auto is_top_overdue = [&] {
    return !heap_.empty() && elapsed(heap_.front().first, now) >= settings_->interval;
  };
  if (!is_top_overdue()) return false;
  for (Borrower& borrower : borrowers_) borrower.is_congested = false;
  for (; is_top_overdue(); heap_.pop_back()) {
    const ChainId chain = heap_.front().second;
    borrowers_[chain].is_congested = elapsed(run_queue_->oldest(chain), now) >= settings_->interval;
    std::ranges::pop_heap(heap_, std::greater());
  }
  note_change();
  return true;
}

// Gives each congested chain one thread, beginning with the chain that has waited longest.
void CoreAllocator::serve_congested(Nanos now) {
  waiting_list_.clear();
  for (const ChainId chain : chains()) {
    Nanos& since = borrowers_[chain].wanting_since;
    since = borrowers_[chain].is_congested ? std::min(since, now) : kNever;
    if (since != kNever) waiting_list_.emplace_back(since, chain);
  }
  std::ranges::sort(waiting_list_);
  for (const auto& [since, chain] : waiting_list_) serve(chain, now);
}

void CoreAllocator::serve(ChainId chain, Nanos now) {
  Borrower& borrower = borrowers_[chain];
  if (borrower.held.load() >= borrower.most) return;
  const bool is_one_free = lent() < loans_.size() - settings_->dispatchers;
  const ChainId from = is_one_free ? kNobody : victim_for(chain, now);
  if (!is_one_free && from == kNobody) return;

  for (std::size_t thread = settings_->dispatchers; thread < loans_.size(); ++thread) {
    Loan& loan = loans_[thread];
    ChainId expected = from;
    // Every grant is good for one task at least.
    if (loan.chain.load() != from || (!is_one_free && loan.is_waking)) continue;
    if (is_one_free) loan.since = now;
    // Counted first, as the thread may give itself back at once.
    ++borrower.held;
    loan.is_waking = true;
    if (!loan.chain.compare_exchange_strong(expected, chain)) {
      --borrower.held;
      continue;
    }
    if (!is_one_free && --borrowers_[from].held == 0) borrowers_[from].wanting_since = now;
    threads_->wake(static_cast<ThreadId>(thread));

    borrower.last_grant = now;
    borrower.wanting_since = kNever;
    scheduler_stats_->threads.front().grants.add();
    scheduler_stats_->threads.front().preemptions.add(is_one_free ? 0 : 1);
    scheduler_stats_->most_lent.set(
        std::max<std::uint64_t>(scheduler_stats_->most_lent.get(), lent()));
    return;
  }
}

// The chain that is furthest above its guarantee, if this one may take from it.
ChainId CoreAllocator::victim_for(ChainId chain, Nanos now) const {
  const std::size_t held = borrowers_[chain].held.load();
  const bool is_starving = held == 0 && elapsed(borrowers_[chain].wanting_since, now) >=
                                            kIntervalsUntilStarving * settings_->interval;
  if (held >= guarantee(chain) && !is_starving) return kNobody;
  ChainId victim = kNobody;
  std::ptrdiff_t most_spare = is_starving ? -std::ssize(loans_) : 0;
  for (const ChainId other : chains()) {
    const std::size_t has = borrowers_[other].held.load();
    const auto spare = static_cast<std::ptrdiff_t>(has - guarantee(other));
    if (other == chain || has == 0 || spare <= most_spare) continue;
    victim = other;
    most_spare = spare;
  }
  return victim;
}

bool CoreAllocator::give_back(ThreadId thread, ChainId chain) {
  ChainId expected = chain;
  if (!loans_[thread].chain.compare_exchange_strong(expected, kNobody)) return false;
  --borrowers_[chain].held;
  return true;
}

std::size_t CoreAllocator::lent() const {
  std::size_t count = 0;
  for (const Borrower& borrower : borrowers_) count += borrower.held.load();
  return std::min(count, loans_.size() - settings_->dispatchers);
}

}  // namespace flowshift
