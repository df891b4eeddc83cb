// A host without threads: the test sets the clock, and decides which core runs when.
#pragma once

#include <algorithm>
#include <bit>
#include <deque>
#include <limits>
#include <optional>
#include <vector>

#include "tests/engine/support/frames.h"
#include "workers/engine/engine.h"
#include "workers/host/host.h"

namespace flowshift::test {

class MemoryHost final : public Host {
 public:
  struct Departure {
    std::size_t number;  // As offer() returned it.
    CoreId core;
    Nanos time;
    Extent extent;
    bool turned_back;

    Bytes frame() const { return {extent.data, extent.data + extent.length}; }
  };

  // Faults that a test can give one core.
  struct Faults {
    bool stalled = false;
    bool wire_is_slow = false;
    std::size_t transmit_room = std::numeric_limits<std::size_t>::max();
  };

  explicit MemoryHost(std::size_t queues = 1)
      : status{.queues = std::vector<QueueStatus>(queues)}, queues_(queues) {}

  // Numbers packets from 0. Without a `wire_length` the frame is whole.
  std::size_t offer(Bytes frame, QueueId queue = 0, std::optional<std::size_t> wire_length = {}) {
    const std::size_t number = frames.size();
    Bytes& stored = frames.emplace_back(std::move(frame));
    queues_[queue].push_back(
        {.buffer = std::bit_cast<void*>(number),
         .data = stored.data(),
         .arrival = clock,
         .sequence = number,
         .length = static_cast<std::uint32_t>(stored.size()),
         .wire_length = static_cast<std::uint32_t>(wire_length.value_or(stored.size()))});
    ++status.queues[queue].backlog;
    for (CoreIo& io : ios_) io.wake();
    // So that an Io never allocates.
    if (sent.capacity() < frames.size()) sent.reserve(2 * frames.size());
    return number;
  }

  // The same, for a frame that may grow.
  std::size_t offer_on(std::uint8_t port, const Bytes& frame,
                       std::optional<std::size_t> wire_length = {}) {
    const std::size_t number =
        offer(Bytes(kHeadroom) + frame, 0, wire_length.value_or(frame.size()));
    Packet& packet = queues_[0].back();
    packet.data += kHeadroom;
    packet.length -= kHeadroom;
    packet.port = port;
    return number;
  }

  std::deque<Packet>& waiting(QueueId queue = 0) { return queues_[queue]; }
  bool is_asleep(CoreId core) const { return ios_[core].sleeps_until > clock; }
  Faults& faults(CoreId core) { return ios_[core].faults; }

  // True if the core found work, or wants to be polled again at once.
  bool poll(CoreId core) {
    const Nanos start = clock;
    const bool worked = engine_->core(core).poll();
    engine_->shared_state().core_context(core).stats.busy_ns.add(clock - start);
    ios_[core].sleeps_until = worked ? clock : engine_->core(core).next_poll();
    return ios_[core].sleeps_until <= clock;
  }

  // Polls the cores in turn until none has anything to do. True if any had. An idle core sleeps, as
  // a thread would, so work that is handed over without a wake-up stays undone.
  bool run() {
    constexpr Nanos kShortestSleep = 100 * kMicrosecond;
    for (bool ever = false;; ever = true) {
      bool worked = false;
      for (std::size_t core = 0; core < ios_.size(); ++core) {
        if (faults(core).stalled || ios_[core].sleeps_until > clock + kShortestSleep) continue;
        if (poll(core)) worked = true;
      }
      if (!worked) return ever;
    }
  }

  std::size_t queue_count() const override { return queues_.size(); }
  std::vector<Io*> prepare(Config& config) override {
    std::vector<Io*> ios;
    while (ios.size() < config.cores) ios.push_back(&ios_.emplace_back(*this, ios.size()));
    return ios;
  }
  void start(Engine& engine) override { engine_ = &engine; }
  void stop_input() override { status.ended = true; }
  void halt() override { engine_ = nullptr; }
  InputStatus input() override { return status; }
  Nanos now() const override { return clock; }
  double cycles_per_ns() const override { return 2; }

  Nanos clock = 0;
  std::size_t rejected = 0;
  InputStatus status;
  std::deque<Bytes> frames;  // By number, with the chain's rewrites.
  std::vector<Departure> sent;
  std::size_t discarded = 0;
  std::size_t lookups = 0;

 private:
  class CoreIo final : public Io {
   public:
    CoreIo(MemoryHost& host, CoreId core) : host_(&host), core_(core) {}

    std::size_t receive(QueueId id, std::span<Packet> packets) override {
      std::deque<Packet>& queue = host_->queues_[id];
      const std::size_t count = std::min(packets.size(), queue.size());
      for (Packet& packet : packets.first(count)) {
        packet = queue.front();
        queue.pop_front();
      }
      host_->status.queues[id].backlog -= count;
      host_->status.queues[id].delivered += count;
      return count;
    }

    std::size_t transmit(const TxBatch& packets) override {
      const Batch taken = packets.first(std::min(packets.size(), faults.transmit_room));
      faults.transmit_room -= taken.size();
      for (const Packet* packet : taken)
        host_->sent.push_back({.number = std::bit_cast<std::size_t>(packet->buffer),
                               .core = core_,
                               .time = host_->clock,
                               .extent = {packet->data, packet->length, packet->wire_length},
                               .turned_back = packet->turns_back});
      return taken.size();
    }

    Nanos now() override { return host_->clock; }
    Nanos time_of_day() override { return host_->clock; }
    Nanos next_arrival(QueueId /*queue*/) override { return kNever; }
    void discard(const Packet& /*packet*/) override { ++host_->discarded; }
    void reject(const Packet& /*packet*/, Rejection /*how*/) override { ++host_->rejected; }
    bool reshape(const Packet& packet, const Extent& to) override {
      return to.data >= host_->frames[std::bit_cast<std::size_t>(packet.buffer)].data();
    }
    bool is_on_wire(std::uint64_t /*count*/) override { return !faults.wire_is_slow; }
    void spend(Nanos duration) override { host_->clock += duration; }
    void account(Work work, std::size_t count) override {
      if (work == Work::kLookup || work == Work::kCacheHit) host_->lookups += count;
    }
    void wake() override { sleeps_until = 0; }

    Faults faults;
    Nanos sleeps_until = 0;

   private:
    MemoryHost* host_;
    CoreId core_;
  };

  std::vector<std::deque<Packet>> queues_;
  std::deque<CoreIo> ios_;
  Engine* engine_ = nullptr;
};

}  // namespace flowshift::test
