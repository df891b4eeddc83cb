// Ports that are only memory.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "workers/live/port.h"

namespace flowshift::test::forwarding {

using Bytes = std::vector<std::uint8_t>;

inline Packet packet_of(const Bytes& frame, PortId port) {
  const auto length = static_cast<std::uint32_t>(frame.size());
  auto* buffer = new Bytes(kHeadroom + length);
  std::ranges::copy(frame, buffer->begin() + kHeadroom);
  return {.buffer = buffer,
          .data = buffer->data() + kHeadroom,
          .length = length,
          .wire_length = length,
          .port = port};
}

// Its buffers are on the heap, so that a sanitiser sees a leak or a read past a frame.
class HeapDriver final : public Driver {
 public:
  Opened open(const Config& /*config*/, Queues /*queues*/) override { return {}; }
  std::size_t close() override { return 0; }
  void release(CoreId /*core*/, const Packet& packet) override {
    delete static_cast<Bytes*>(packet.buffer);
  }
  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }
};

class MemoryPort final : public Port {
 public:
  MemoryPort(PortConfig config, std::uint8_t number) : Port(std::move(config)), number_(number) {}

  std::size_t queue_count() const override { return 1; }
  std::size_t queue_depth() const override { return 1024; }
  MacAddress mac() const override { return {2, 0, 0, 0, 0, number_}; }
  std::size_t mtu() const override { return 1500 - 100 * number_; }

  std::size_t receive(CoreId /*core*/, QueueId /*queue*/, std::span<Packet> packets,
                      Nanos /*now*/) override {
    std::size_t count = 0;
    for (; count < packets.size() && !arriving.empty(); arriving.pop_front()) {
      packets[count++] = packet_of(arriving.front(), number());
    }
    return count;
  }
  std::size_t backlog(QueueId /*queue*/) override { return arriving.size(); }
  std::size_t transmit(CoreId core, Batch packets) override {
    const std::size_t count = transmit_copies(core, packets);
    for (const Packet* packet : packets.first(count)) HeapDriver().release(core, *packet);
    return count;
  }
  std::size_t transmit_copies(CoreId /*core*/, Batch packets) override {
    const std::scoped_lock lock(mutex_);
    if (is_full) return 0;
    for (const Packet* each : packets) sent_.emplace_back(each->data, each->data + each->length);
    return packets.size();
  }
  bool has_sent_all_but(CoreId /*core*/, std::uint64_t /*recent*/) override { return true; }
  Losses losses(QueueId /*queue*/) override { return {}; }

  std::vector<Bytes> take_sent() { return std::exchange(sent_, {}); }

  std::deque<Bytes> arriving;
  bool is_full = false;

 private:
  std::uint8_t number_;
  std::mutex mutex_;
  std::vector<Bytes> sent_;
};

}  // namespace flowshift::test::forwarding
