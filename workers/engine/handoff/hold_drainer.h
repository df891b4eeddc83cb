#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "workers/base/time.h"
#include "workers/engine/handoff/hold_buffer.h"

namespace flowshift {

// Empties a hold without stalling the flows that were not held. Each turn lets go of as many
// packets as have joined the hold since the last, and a few more while the rings ahead are short.
class HoldDrainer {
 public:
  static constexpr std::size_t kMostExtra = 16;

  // An eager drainer lets a whole batch more go at each turn. It waits for room only if it has more
  // packets than a ring takes, and so would drop most of them.
  enum class Pace : std::uint8_t { kGradual, kEager };

  HoldDrainer(HoldBuffer& buffer, HoldBuffer::Queue& held, std::size_t ring_size, Nanos now,
              Pace pace = Pace::kGradual)
      : buffer_(&buffer),
        held_(&held),
        ring_size_(ring_size),
        left_(held.size()),
        fewest_left_(left_),
        patience_ends_(pace == Pace::kEager && left_ <= ring_size ? 0 : now + kPatience),
        pace_(pace) {}

  // `has_room(limit, count)` asks that of every ring that `send(batch)` may push to.
  template <typename HasRoom, typename Send>
  std::size_t turn(std::size_t extra, Nanos now, HasRoom has_room, Send send) {
    const bool patient = now < patience_ends_;
    if (patient && left_ > kShortHold && !has_room(extra, 0)) extra = 0;
    extra = pace_ == Pace::kEager ? kBatch : std::min(extra, kMostExtra);
    const std::size_t due = held_->size() - left_ + std::min(left_, extra);
    std::size_t released = 0;
    while (released < due) {
      const std::size_t count = std::min({due - released, kBatch, ring_size_ / 2});
      if (patient && !has_room(ring_size_, count)) break;
      std::array<Packet, kBatch> packets;
      std::array<Packet*, kBatch> batch;
      for (std::size_t i = 0; i < count; ++i) batch[i] = &(packets[i] = buffer_->pop(*held_));
      send(Batch(batch.data(), count));
      released += count;
    }
    left_ = held_->size();
    if (patient && left_ < fewest_left_) {
      fewest_left_ = left_;
      patience_ends_ = now + kPatience;
    }
    return released;
  }

  bool is_done() const { return held_->size() == 0; }

 private:
  static constexpr std::size_t kShortHold = 64;
  // How long it waits for room in the rings without progress. An overloaded core never has room,
  // and the hand-off that would relieve it must still end.
  static constexpr Nanos kPatience = 10 * kMillisecond;

  HoldBuffer* buffer_;
  HoldBuffer::Queue* held_;
  std::size_t ring_size_;
  std::size_t left_;  // After the last turn.
  std::size_t fewest_left_;
  Nanos patience_ends_;
  Pace pace_;
};

}  // namespace flowshift
