#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/base/counter.h"
#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/nf/types.h"

namespace flowshift {

// Which thread polls each core. A core has a thread of its own, with the same number. While that
// sleeps, another polls the core as a whole: its queues, its shards and its transmit queue. So
// passing a core needs no hand-off. The threads do their part in PollList, and the control thread
// in CoreScaler.
class Reflex {
 public:
  // The delays at which a thread wakes the sleeping ones.
  struct Limits {
    Nanos input = kNever;    // Before a packet's class is known.
    Nanos regular = kNever;  // In the regular rings.
  };

  // Only that thread writes it, but for `has_new_cores`.
  struct alignas(kCacheLine) Thread {
    std::atomic<bool> has_new_cores{false};
    std::atomic<bool> is_up{true};  // It has seen that it should be awake.
    // For threads that look for help. The delay is in 256ths of its limit.
    std::atomic<std::uint32_t> delay{0};
    std::atomic<std::uint32_t> cores{1};
    Counter recruitments;
    Counter passes;
  };

  explicit Reflex(std::size_t cores) : awake_(cores), threads_(cores) {
    for (const CoreId core : core_ids(cores)) thread_of_[core] = core;
  }

  std::size_t size() const { return threads_.size(); }
  Thread& thread(CoreId number) { return threads_[number]; }
  const Thread& thread(CoreId number) const { return threads_[number]; }

  CoreId thread_of(CoreId core) const { return thread_of_[core].load(); }
  CoreSet cores_of(CoreId thread) const {
    CoreSet cores;
    for (const CoreId core : core_ids(size())) {
      if (thread_of(core) == thread) cores.add(core);
    }
    return cores;
  }
  // For the core's present thread, between polls. The next one sees all that it wrote.
  void pass(CoreId core, CoreId to) {
    thread_of_[core] = to;
    threads_[to].has_new_cores = true;
  }

  // The threads below this number are awake, and the others give their cores away.
  std::size_t awake() const { return awake_.load(); }
  // False if another thread has changed the number first.
  bool change_awake(std::size_t from, std::size_t to) {
    return awake_.compare_exchange_strong(from, to);
  }
  // The awake threads, and those that have yet to give their cores away.
  CoreSet threads_in_use() const {
    CoreSet threads = CoreSet::first(awake());
    for (const CoreId core : core_ids(size())) threads.add(thread_of(core));
    return threads;
  }

  bool is_on() const { return input_limit_.load(std::memory_order_relaxed) != kNever; }
  Limits limits() const {
    return {.input = input_limit_.load(std::memory_order_relaxed),
            .regular = regular_limit_.load(std::memory_order_relaxed)};
  }
  void set_limits(Limits limits) {
    input_limit_.store(limits.input, std::memory_order_relaxed);
    regular_limit_.store(limits.regular, std::memory_order_relaxed);
  }

  // While no thread polls either engine.
  void take_over_from(const Reflex& former) {
    awake_ = former.awake();
    set_limits(former.limits());
    for (const CoreId id : core_ids(size())) {
      thread_of_[id] = former.thread_of(id);
      threads_[id].is_up = id < former.awake();
      threads_[id].recruitments.set(former.threads_[id].recruitments.get());
      threads_[id].passes.set(former.threads_[id].passes.get());
    }
  }

 private:
  alignas(kCacheLine) std::array<std::atomic<CoreId>, kMaxCores> thread_of_{};
  std::atomic<std::size_t> awake_;
  std::atomic<Nanos> input_limit_{kNever};
  std::atomic<Nanos> regular_limit_{kNever};
  std::vector<Thread> threads_;
};

}  // namespace flowshift
