#pragma once

#include <atomic>
#include <cstddef>
#include <utility>
#include <vector>

#include "workers/sched/run_queue.h"
#include "workers/sched/scheduler.h"

namespace flowshift {

// Hermes's core allocator: it finds the chains whose tasks wait, and lends them threads.
class CoreAllocator {
 public:
  static constexpr ChainId kNobody = 0xff;

  struct alignas(kCacheLine) Loan {
    std::atomic<ChainId> chain{kNobody};
    std::atomic<Nanos> since{0};
    std::atomic<bool> is_waking{false};
  };

  // The run queue's homes are the chains.
  CoreAllocator(Engine& engine, Threads& threads, const RunQueue& run_queue);

  // For one thread. Returns when to call it again, unless a task is posted before.
  Nanos lend();

  // For a lent thread. Its loan may pass to another chain at any time, but only it can end one.
  Loan& loan(ThreadId thread) { return loans_[thread]; }
  bool give_back(ThreadId thread, ChainId chain);

  // For any thread: a task has been posted, or taken.
  void note_change() { has_changed_.store(true); }

 private:
  struct alignas(kCacheLine) Borrower {
    std::atomic<std::size_t> held{0};
    std::size_t most = 0;
    Nanos last_grant = 0;
    Nanos wanting_since = kNever;
    bool is_congested = false;
  };

  bool scan(Nanos now);
  bool check_heap(Nanos now);
  void serve_congested(Nanos now);
  void serve(ChainId chain, Nanos now);
  ChainId victim_for(ChainId chain, Nanos now) const;
  std::size_t guarantee(ChainId chain) const { return scheduler_stats_->guarantees[chain].get(); }
  std::size_t lent() const;
  auto chains() const { return core_ids(borrowers_.size()); }

  Threads* threads_;
  const RunQueue* run_queue_;
  const SchedulingConfig* settings_;
  SchedulerStats* scheduler_stats_;
  std::vector<Loan> loans_;  // By thread. The dispatchers' stay unused.
  std::vector<Borrower> borrowers_;
  Nanos last_scan_ = 0;
  // Both are reserved for all chains.
  std::vector<std::pair<Nanos, ChainId>> heap_;
  std::vector<std::pair<Nanos, ChainId>> waiting_list_;
  alignas(kCacheLine) std::atomic<bool> has_changed_{false};
};

}  // namespace flowshift
