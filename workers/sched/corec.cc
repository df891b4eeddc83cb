#include "workers/sched/corec.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "workers/engine/stages/unordered.h"

namespace flowshift {
namespace {

// RFC 4737, 3.3: a packet is reordered if a later one of its flow has left before it.
bool leaves_late(const Packet& packet) {
  if (packet.layout.is_related) return false;
  const std::atomic_ref latest(packet.flow->last_sequence[static_cast<int>(packet.direction)]);
  for (std::uint64_t seen = latest.load(); !was_overtaken(packet.sequence, seen);) {
    if (latest.compare_exchange_weak(seen, packet.sequence)) return false;
  }
  return true;
}

}  // namespace

Corec::Corec(Engine& engine, Threads& threads)
    : ThreadPool(engine, threads),
      queues_(home_count()),
      thread_states_(engine.shared_state().config.scheduling.threads) {
  const SharedState& shared_state = engine.shared_state();
  const bool may_fill = !shared_state.config.lossless && !shared_state.config.backpressure;
  const std::size_t lead = may_fill ? SIZE_MAX : kUnorderedLead;
  for (const CoreId group : core_ids(home_count())) {
    for (const CoreId sender : core_ids(home_count())) {
      queues_[group].emplace_back(
          shared_state.ring(sender, shared_state.tasks.first_of_pool(group), RingKind::kRegular),
          lead);
    }
  }
  for (std::size_t thread = 0; thread < thread_states_.size(); ++thread) {
    thread_states_[thread].task = static_cast<CoreId>(home_count() + thread);
  }
}

// A claim is a short stretch of work, so that it does not wait while other threads are idle.
std::optional<Turn> Corec::work(ThreadId thread) {
  ThreadState& thread_state = thread_states_[thread];
  std::deque<Queue>& queues = queues_[home_of(thread)];
  const std::size_t quantum = engine().core(thread_state.task).executor().quantum();
  const std::size_t most = std::min(quantum, engine().shared_state().config.batch);
  for (std::size_t tried = 0; tried < queues.size(); ++tried) {
    Queue& queue = queues[++thread_state.last_sender % queues.size()];
    thread_state.claim = queue.claim(most);
    if (thread_state.claim.count == 0) continue;
    thread_state.queue = &queue;
    threads().account_claim(home_of(thread));
    pass_on(thread);
    return Turn{.worked = run_claim(thread_state)};
  }
  return std::nullopt;
}

bool Corec::run_claim(ThreadState& thread_state) {
  return work_as(thread_state.task, engine(), threads(), [&](Core& core) {
    std::array<Packet*, Queue::kMost> packets{};
    for (std::size_t i = 0; i < thread_state.claim.count; ++i) {
      packets[i] = &thread_state.queue->item(thread_state.claim, i);
      __builtin_prefetch(packets[i]->data);
    }
    engine()
        .shared_state()
        .core_context(thread_state.task)
        .io->account(Work::kRingPop, thread_state.claim.count);
    thread_state.forwarded = core.executor().run_unordered(
        {packets.data(), thread_state.claim.count}, thread_state.room);
    return true;
  });
}

void Corec::finish(ThreadId thread) {
  ThreadState& thread_state = thread_states_[thread];
  if (thread_state.queue == nullptr) return;
  const auto late = std::ranges::count_if(thread_state.forwarded,
                                          [](const Packet* sent) { return leaves_late(*sent); });
  engine().shared_state().core_context(thread_state.task).stats.reordered.add(late);
  std::exchange(thread_state.queue, nullptr)->complete(thread_state.claim);
}

Nanos Corec::next_work(ThreadId thread) const {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto has_some = [](const Queue& queue) { return queue.unclaimed() != 0; };
  return std::ranges::any_of(queues_[home_of(thread)], has_some) ? 0 : kNever;
}

// With the fence above: either the sender finds a thread at rest, or that thread finds the packets.
std::optional<std::size_t> Corec::announce(CoreId task) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return engine().shared_state().tasks.pool_of(task);
}

}  // namespace flowshift
