#pragma once

#include <array>
#include <deque>
#include <vector>

#include "workers/sched/claims.h"
#include "workers/sched/thread_pool.h"

namespace flowshift {

// A group's threads claim packets from one queue, whatever their flow. So even one flow can use
// them all, and its packets overtake each other.
class Corec final : public ThreadPool {
 public:
  Corec(Engine& engine, Threads& threads);

 private:
  using Queue = Claims<Packet>;

  struct alignas(kCacheLine) ThreadState {
    CoreId task = 0;  // What it runs its packets as.
    std::size_t last_sender = 0;
    Queue* queue = nullptr;
    Queue::Claim claim;
    Batch forwarded;
    std::array<Packet*, kBatch> room{};
  };

  std::optional<Turn> work(ThreadId thread) override;
  void finish(ThreadId thread) override;
  Nanos next_work(ThreadId thread) const override;
  std::optional<std::size_t> announce(CoreId task) override;

  bool run_claim(ThreadState& thread_state);

  // By group, and then by the planned core that sends.
  std::vector<std::deque<Queue>> queues_;
  std::vector<ThreadState> thread_states_;  // By thread.
};

}  // namespace flowshift
