#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "workers/embedded/worker.h"
#include "workers/sched/poller.h"

namespace flowshift::embedded {

// One core's packets on their way out by one gate. Only that core uses it.
class Exit {
 public:
  Exit() = default;
  Exit(const Exit&) = delete;
  Exit& operator=(const Exit&) = delete;
  ~Exit();

  std::size_t put(Batch packets);
  std::size_t take(rte_mbuf** packets, std::size_t most);
  // What was taken has been sent on.
  bool confirm() { return std::exchange(sent_, taken_) != taken_; }

  std::size_t waiting() const { return put_ - taken_; }
  std::size_t unsent() const { return put_ - sent_; }

 private:
  // More than one poll sends, unless dozens of cores flood this one.
  static constexpr std::size_t kSlots = 8192;

  std::array<rte_mbuf*, kSlots> slots_{};
  std::uint64_t put_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t sent_ = 0;
};

// Where one of the program's threads meets the engine. Each core has its exits here, and whichever
// thread polls the core empties them.
class alignas(kCacheLine) CoreSlot final : public Core {
 public:
  CoreSlot(CoreId id, std::deque<CoreSlot>& all) : id_(id), all_(&all) {}

  std::size_t number() const override { return id_; }
  void run(bool may_sleep) override;
  std::size_t take(std::size_t gate, rte_mbuf** packets, std::size_t most) override;

  Exit& exit(std::size_t gate) { return exits_[gate]; }
  std::size_t waiting() const { return exits_[0].waiting() + exits_[1].waiting(); }

  // For the control thread, in turn. `unassign` waits for a run in progress.
  void assign(Engine& engine, ThreadIo& io, bool shares_cpu);
  void unassign();
  // Once all are unassigned: the thread goes on emptying the exits of these cores.
  void keep_exits_of(CoreSet cores) { polled_ = cores; }

 private:
  void poll(bool may_sleep);
  bool poll_once();
  std::size_t waiting_for_this_thread() const;

  CoreId id_;
  std::deque<CoreSlot>* all_;
  std::atomic<CoreSet> polled_;
  Engine* engine_ = nullptr;
  ThreadIo* io_ = nullptr;
  bool shares_cpu_ = false;
  std::atomic<bool> is_assigned_{false};
  std::atomic<bool> is_inside_{false};

  std::unique_ptr<Poller> poller_;
  std::array<Exit, kGates> exits_;
};

}  // namespace flowshift::embedded
