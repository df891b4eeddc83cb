#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "experiments/traces/generator.h"
#include "workers/engine/core.h"
#include "workers/threads/thread_io.h"

namespace flowshift {

struct alignas(kCacheLine) SmallFrame {
  std::array<std::uint8_t, 64> bytes;
};

// `packets` frames, each of a flow drawn evenly, and every flow at least once.
inline std::vector<SmallFrame> uniform_frames(std::uint64_t flows, std::uint64_t packets) {
  Generator generator({.packets = packets, .flows = flows, .zipf = 0, .frame_bytes = 64});
  std::vector<SmallFrame> frames;
  frames.reserve(packets);
  while (const auto record = generator.next()) {
    std::ranges::copy(record->frame, frames.emplace_back().bytes.begin());
  }
  return frames;
}

// A port for one thread, with no cost of its own but the descriptors: load() puts frames in the
// cache, as a NIC with DDIO would, and what is sent is forgotten.
class BenchPort final : public ThreadIo {
 public:
  static constexpr std::size_t kCapacity = 2048;

  void load(std::span<const SmallFrame> frames) {
    std::ranges::copy(frames, buffers_.begin());
    waiting_ = std::span(buffers_).first(frames.size());
  }

  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    const std::size_t count = std::min(packets.size(), waiting_.size());
    const Nanos arrival = count == 0 ? 0 : now();
    for (std::size_t i = 0; i < count; ++i) {
      Packet& packet = packets[i];
      packet.buffer = packet.data = waiting_[i].bytes.data();
      packet.arrival = arrival;
      packet.sequence = received_++;
      packet.length = packet.wire_length = sizeof(SmallFrame);
      packet.port = 0;
    }
    waiting_ = waiting_.subspan(count);
    return count;
  }
  Nanos next_arrival(QueueId /*queue*/) override { return kNever; }
  std::size_t transmit(Batch packets) override { return packets.size(); }
  void discard(const Packet& /*packet*/) override {}

  std::uint64_t received() const { return received_; }

 private:
  std::vector<SmallFrame> buffers_{kCapacity};
  std::span<SmallFrame> waiting_;
  std::uint64_t received_ = 0;
};

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace flowshift
