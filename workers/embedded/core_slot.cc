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

// Either this sees the slot unassigned, or unassign() sees it inside: both orders are sequential.
void CoreSlot::run(bool may_sleep) {
  is_inside_.store(true);
  const bool is_assigned = is_assigned_.load();
  if (is_assigned) poll(may_sleep);
  is_inside_.store(false, std::memory_order_release);
  if (!is_assigned && may_sleep && waiting_for_this_thread() == 0) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(kLongestSleep));
  }
}

void CoreSlot::poll(bool may_sleep) {
  if (!poller_) poller_ = std::make_unique<Poller>(*engine_, id_, *io_, shares_cpu_);
  bool has_sent = false;
  polled_.load().for_each([&](CoreId core) {
    for (Exit& exit : (*all_)[core].exits_) has_sent = exit.confirm() || has_sent;
  });
  // What the program does with the packets moves with them, so it is part of the load.
  if (has_sent) poller_->count_as_work();

  std::size_t polls = 0;
  while (polls < kMostPolls && waiting_for_this_thread() < kBurst && poll_once()) ++polls;
  if (polls == 0 && may_sleep && waiting_for_this_thread() == 0) poller_->rest(kLongestSleep);
}

bool CoreSlot::poll_once() {
  const bool worked = poller_->poll();
  CoreSet polled;
  for (const CoreId core : poller_->cores()) polled.add(core);
  polled_.store(polled, std::memory_order_release);
  return worked;
}

std::size_t CoreSlot::waiting_for_this_thread() const {
  std::size_t count = 0;
  polled_.load().for_each([&](CoreId core) { count += (*all_)[core].waiting(); });
  return count;
}

// A thread polls again only when few packets wait, so no core's exit starves another's.
std::size_t CoreSlot::take(std::size_t gate, rte_mbuf** packets, std::size_t most) {
  std::size_t count = 0;
  polled_.load().for_each([&](CoreId core) {
    count += (*all_)[core].exits_[gate].take(packets + count, most - count);
  });
  return count;
}

void CoreSlot::assign(Engine& engine, ThreadIo& io, bool shares_cpu) {
  poller_.reset();
  engine_ = &engine;
  io_ = &io;
  shares_cpu_ = shares_cpu;
  is_assigned_.store(true);
}

void CoreSlot::unassign() {
  if (!is_assigned_.exchange(false)) return;
  while (is_inside_.load()) {
    io_->wake();
    std::this_thread::yield();
  }
}

}  // namespace flowshift::embedded
