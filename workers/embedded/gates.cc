#include "workers/embedded/gates.h"

#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <deque>

#include "workers/live/dpdk/mbufs.h"

namespace flowshift::embedded {
namespace {

// A live host sends a packet out of the other port, so each port's way out is the other's gate.
class GatePort final : public Port {
 public:
  GatePort(CoreRegistry& core_registry, std::size_t gate)
      : Port({}), core_registry_(&core_registry), gate_(gate) {
    for (const Sources& sources : core_registry.queues())
      inputs_.push_back({.source = sources[gate].get()});
  }

  bool is_connected() const override {
    return std::ranges::any_of(inputs_, [](const Input& input) { return input.source != nullptr; });
  }
  std::size_t queue_count() const override { return inputs_.size(); }
  std::size_t queue_depth() const override {
    std::size_t depth = 0;
    for (const Input& input : inputs_) {
      if (input.source != nullptr) depth = std::max(depth, input.source->capacity());
    }
    return depth;
  }

  std::size_t receive(CoreId /*core*/, QueueId queue, std::span<Packet> packets,
                      Nanos now) override {
    Input& input = inputs_[queue];
    if (input.source == nullptr) return 0;
    std::array<rte_mbuf*, kBatch> mbufs;
    const std::size_t count = input.source->receive(mbufs.data(), std::min(packets.size(), kBatch));
    describe({mbufs.data(), count}, packets.data(), number(), now,
             sequence_number(queue * kGates + gate_, input.received));
    input.received += count;
    return count;
  }

  std::size_t backlog(QueueId queue) override {
    const Source* source = inputs_[queue].source;
    return source == nullptr ? 0 : source->backlog();
  }

  std::size_t transmit(CoreId core, Batch packets) override { return exit(core).put(packets); }
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override {
    return exit(core).unsent() <= recent;
  }

  Losses losses(QueueId queue) override {
    Source* source = inputs_[queue].source;
    return {.missed = source == nullptr ? 0 : source->missed()};
  }

  void stop_receiving() override {
    for (const Input& input : inputs_) {
      if (input.source != nullptr) input.source->close();
    }
  }

 private:
  struct alignas(kCacheLine) Input {
    Source* source;
    std::uint64_t received = 0;
  };

  Exit& exit(CoreId core) { return core_registry_->core_slot(core).exit(kGates - 1 - gate_); }

  CoreRegistry* core_registry_;
  std::size_t gate_;
  std::vector<Input> inputs_;
};

class GateDriver final : public Driver {
 public:
  explicit GateDriver(CoreRegistry& core_registry) : core_registry_(&core_registry) {}

  // The program decides how packets reach queues, so there is no RETA to ask for.
  Opened open(const Config& /*config*/, Queues /*queues*/) override {
    ports_.clear();
    Opened opened{.queues = core_registry_->queues().size(), .longest_transmission = kNever};
    while (ports_.size() < kGates) {
      opened.ports.push_back(&ports_.emplace_back(*core_registry_, ports_.size()));
    }
    return opened;
  }

  std::size_t close() override { return 0; }
  bool reshape(const Packet& packet, const Extent& to) override { return reshape_mbuf(packet, to); }
  void release(CoreId /*core*/, const Packet& packet) override {
    rte_pktmbuf_free(static_cast<rte_mbuf*>(packet.buffer));
  }
  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }

 private:
  CoreRegistry* core_registry_;
  std::deque<GatePort> ports_;
};

}  // namespace

std::unique_ptr<Driver> gate_driver(CoreRegistry& core_registry) {
  return std::make_unique<GateDriver>(core_registry);
}

}  // namespace flowshift::embedded
