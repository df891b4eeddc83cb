// The one interface between an engine and the ways to share threads among its cores. A host makes
// the threads, real or virtual, and each calls Scheduler::turn() and rests as it is told.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "workers/engine/engine.h"

namespace flowshift {

using ThreadId = std::uint8_t;

// What a thread did, and what it does until its next turn.
struct Turn {
  enum class Rest : std::uint8_t {
    kNone,
    kIdle,    // Until then, or until it is woken. It spins at first, so it is quick to wake.
    kParked,  // As kIdle, but it gives up its CPU at once.
    kAsleep,  // Until then, even if it has been woken before.
  };

  bool worked = false;
  Rest rest = Rest::kNone;
  Nanos until = kNever;
};

// A scheduler's own work, for a host whose clock does not run by itself.
enum class Chore : std::uint8_t { kPoll, kScan, kHeapCheck, kSendNote, kReadNote };

// All that a scheduler needs from its host. Any thread may call it.
class Threads {
 public:
  virtual ~Threads() = default;

  virtual Nanos now() = 0;
  // Ends that thread's rest, or its next one.
  virtual void wake(ThreadId thread) = 0;
  // By how much a short sleep overruns. It may take some milliseconds to find out.
  virtual Nanos timer_lateness() = 0;
  // See ThreadIo.
  virtual void end_poll(CoreId /*core*/) {}

  virtual void account(Chore /*chore*/, std::size_t /*count*/) {}
  // The caller takes work from a queue that others take from too. Queues are numbered below 64.
  virtual void account_claim(std::size_t /*queue*/) {}
};

// A thread keeps what it has taken until its next turn begins. That is no time on a real thread,
// and on a virtual one it is how long the work took. No call blocks or allocates.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // One bounded piece of work. There are SchedulingConfig::threads threads.
  virtual Turn turn(ThreadId thread) = 0;
  // Any thread, in place of Io::wake(): the core has new work.
  virtual void notify(CoreId core) = 0;
};

// Null if each core is to have a thread to itself.
std::unique_ptr<Scheduler> make_scheduler(Engine& engine, Threads& threads);

}  // namespace flowshift
