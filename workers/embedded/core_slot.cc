#include "workers/embedded/core_slot.h"

#include <rte_mbuf.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace flowshift::embedded {
namespace {

// The program's scheduler must get its thread back, to see that it is to pause.
constexpr Nanos kLongestSleep = kMillisecond;
constexpr std::size_t kMostPolls = 4;
constexpr std::size_t kBurst = kBatch;

}  // namespace

Exit::~Exit() {
  for (rte_mbuf* left = nullptr; take(&left, 1) != 0;) rte_pktmbuf_free(left);
}

std::size_t Exit::put(Batch packets) {
  packets = packets.first(std::min(packets.size(), kSlots - waiting()));
  std::uint64_t position = put_;
  for (const Packet* packet : packets) {
    slots_[position++ % kSlots] = static_cast<rte_mbuf*>(packet->buffer);
  }
  put_ = position;
  return packets.size();
}

std::size_t Exit::take(rte_mbuf** packets, std::size_t most) {
  const std::size_t count = std::min(most, waiting());
  const std::uint64_t first = std::exchange(taken_, taken_ + count);
  for (std::size_t i = 0; i < count; ++i) packets[i] = slots_[(first + i) % kSlots];
  return count;
}

// Either this sees the dismissal, or dismiss() sees it inside: both orders are sequential.
void CoreSlot::run(bool may_sleep) {
  is_inside_.store(true);
  const bool is_assigned = is_assigned_.load();
  if (is_assigned) poll(may_sleep);
  is_inside_.store(false, std::memory_order_release);
  if (!is_assigned && may_sleep && waiting() == 0) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(kLongestSleep));
  }
}

void CoreSlot::poll(bool may_sleep) {
  if (!poller_) poller_.emplace(*engine_, id_, *io_, shares_cpu_);
  bool has_sent = false;
  for (Exit& exit : exits_) has_sent = exit.confirm() || has_sent;
  // What the program does with the packets moves with them, so it is part of the load.
  if (has_sent) poller_->count_as_work();

  std::size_t polls = 0;
  while (polls < kMostPolls && waiting() < kBurst && poller_->poll()) ++polls;
  if (polls == 0 && may_sleep && waiting() == 0) poller_->rest(kLongestSleep);
}

void CoreSlot::assign(Engine& engine, ThreadIo& io, bool shares_cpu) {
  poller_.reset();
  engine_ = &engine;
  io_ = &io;
  shares_cpu_ = shares_cpu;
  is_assigned_.store(true);
}

void CoreSlot::dismiss() {
  if (!is_assigned_.exchange(false)) return;
  while (is_inside_.load()) {
    io_->wake();
    std::this_thread::yield();
  }
}

}  // namespace flowshift::embedded
