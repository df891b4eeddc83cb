#include "workers/tools/rig/rig.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <stdexcept>
#include <thread>

#include "workers/sched/core_thread.h"
#include "workers/sched/topology.h"

namespace flowshift {
namespace {

// Few enough to stay in the cache, as they would behind a NIC with DDIO, and never to fill a ring.
constexpr std::size_t kBuffersPerQueue = 1024;
constexpr std::size_t kFramesAhead = 2 * kBatch;

}  // namespace

struct alignas(kCacheLine) Rig::Queue {
  struct alignas(kCacheLine) Buffer {
    SmallFrame frame;
    std::atomic<bool> is_out;
  };

  std::vector<SmallFrame> frames;
  std::vector<Buffer> buffers{kBuffersPerQueue};
  Feed feed;
  std::size_t played = 0;
  std::uint64_t received = 0;
  Nanos started = kNever;
};

class Rig::Port final : public ThreadIo {
 public:
  Port(std::span<Queue> queues, std::optional<std::size_t> cpu) : queues_(queues), cpu_(cpu) {}

  // New threads may share a CPU for many milliseconds, which is long for a short play.
  void enter_thread() override {
    if (cpu_) pin_this_thread(allowed_cpus()[*cpu_]);
  }

  std::size_t receive(QueueId id, std::span<Packet> packets) override {
    Queue& queue = queues_[id];
    const Nanos arrival = now();
    queue.started = std::min(queue.started, arrival);
    const std::size_t due =
        queue.feed.gap == 0 ? kNever : (arrival - queue.started) / queue.feed.gap;
    const std::size_t waiting = std::min(due, queue.frames.size()) - queue.played;
    const std::size_t most = std::min({packets.size(), queue.feed.burst, waiting});
    const SmallFrame* frames = queue.frames.data() + queue.played;
    const std::uint64_t first = queue.received;
    std::size_t count = 0;
    for (; count < most; ++count) {
      Queue::Buffer& buffer = queue.buffers[(first + count) % kBuffersPerQueue];
      if (buffer.is_out.load(std::memory_order_acquire)) break;
      buffer.is_out.store(true, std::memory_order_relaxed);
      __builtin_prefetch(frames + count + kFramesAhead);
      buffer.frame = frames[count];
      Packet& packet = packets[count];
      packet.buffer = &buffer;
      packet.data = buffer.frame.data();
      packet.arrival = arrival;
      packet.sequence = sequence_number(id, first + count);
      packet.length = packet.wire_length = sizeof(SmallFrame);
      packet.port = 0;
    }
    queue.played += count;
    queue.received += count;
    return count;
  }

  Nanos next_arrival(QueueId id) override {
    return queues_[id].played < queues_[id].frames.size() ? 0 : kNever;
  }

  std::size_t transmit(const TxBatch& packets) override {
    for (const Packet* packet : packets) discard(*packet);
    last_sent_ = now();
    return packets.size();
  }

  void discard(const Packet& packet) override {
    static_cast<Queue::Buffer*>(packet.buffer)->is_out.store(false, std::memory_order_release);
  }

  Nanos last_sent() const { return last_sent_; }

 private:
  std::span<Queue> queues_;
  std::optional<std::size_t> cpu_;  // Its rank among the usable ones.
  Nanos last_sent_ = 0;
};

Rig::Rig(Config config, const Placement& placement, std::span<const SmallFrame> frames)
    : queues_(placement.readers.size()), first_routes_(placement.routes) {
  std::vector<Io*> ios;
  ios.reserve(config.cores);
  while (ios.size() < config.cores) {
    const bool is_pinned = config.cores > 1 && config.cores <= usable_cpus();
    const auto cpu = is_pinned ? std::optional(ios.size()) : std::nullopt;
    ios.push_back(ports_.emplace_back(std::make_unique<Port>(queues_, cpu)).get());
  }
  engine_ = std::make_unique<Engine>(std::move(config), ios, placement);
  load(frames);
  opening_ = play();
}

Rig::~Rig() = default;

void Rig::load(std::span<const SmallFrame> frames, const Steering& steering) {
  for (Queue& queue : queues_) queue.frames = std::vector<SmallFrame>();
  for (const SmallFrame& frame : frames) {
    Layout layout;
    parse(frame, frame.size(), layout);
    const ShardId shard = steering.shard_of(tuple4_of(frame.data(), layout));
    queues_[first_routes_[shard].owner % queues_.size()].frames.push_back(frame);
  }
  frames_ = frames.size();
}

Rig::Timing Rig::play(Feed feed, const std::function<void()>& meanwhile) {
  const SharedState& shared_state = engine_->shared_state();
  for (Queue& queue : queues_) {
    queue.feed = feed;
    queue.played = 0;
    queue.started = kNever;
  }
  for (const CoreId core : core_ids(ports_.size()))
    shared_state.core_context(core).stats.busy_ns.set(0);
  const Nanos receiving_before = receiving_ns();
  offered_ += frames_;
  {
    std::deque<CoreThread> threads;
    for (const CoreId core : core_ids(ports_.size())) {
      threads.emplace_back(*engine_, core, *ports_[core], ports_.size() > usable_cpus());
    }
    while (sum(&CoreStats::packets_out) + sum(&CoreStats::dropped) < offered_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(meanwhile ? 1 : 5));
      for (const CoreId core : core_ids(ports_.size())) {
        shared_state.core_context(core).stats.samples.drain([](const Sample& /*unread*/) {});
      }
      if (meanwhile) meanwhile();
    }
  }
  if (sum(&CoreStats::dropped) + sum(&CoreStats::reordered) != 0) {
    throw std::runtime_error("packets were dropped or reordered");
  }

  const auto per_packet = [&](Nanos time) {
    return static_cast<double>(time) / static_cast<double>(frames_);
  };
  Timing timing{.receiving = per_packet(receiving_ns() - receiving_before)};
  const Nanos started = std::ranges::min_element(queues_, {}, &Queue::started)->started;
  for (const CoreId core : core_ids(ports_.size())) {
    timing.busy.push_back(per_packet(shared_state.core_context(core).stats.busy_ns.get()));
    timing.wall = std::max(timing.wall, per_packet(elapsed(started, ports_[core]->last_sent())));
  }
  return timing;
}

std::uint64_t Rig::sum(Counter CoreStats::* counter) const {
  std::uint64_t total = 0;
  for (const CoreId core : core_ids(ports_.size())) {
    total += (engine_->shared_state().core_context(core).stats.*counter).get();
  }
  return total;
}

Nanos Rig::receiving_ns() const {
  Nanos total = 0;
  for (std::size_t id = 0; id < queues_.size(); ++id) {
    total += engine_->shared_state().queue(id).busy_ns.get();
  }
  return total;
}

}  // namespace flowshift
