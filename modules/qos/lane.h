#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "modules/qos/bucket.h"
#include "modules/qos/store.h"

namespace flowshift::qos {

constexpr std::size_t kClasses = 4;

// One direction of one subscriber. Zeroed, it is idle and its bucket is full.
struct Lane {
  // The level of the hierarchy that its next packet has to pay next.
  enum class Level : std::uint8_t { kOwn, kGroup, kPort, kPaid };

  bool is_idle() const { return filled == 0; }

  Ticks full_at;
  std::uint16_t pipe;     // See Hierarchy::pipe().
  std::uint16_t subport;  // See Hierarchy::subport().
  // A bit for each class that has packets. With any, the lane is in its shard's wheel.
  std::uint8_t filled : kClasses;
  Level level : 2;
  std::uint8_t chosen : 2;  // The next packet's class, once that has paid the lane's own bucket.
  std::uint16_t period;     // The one that `spent` is of.
  std::uint32_t dropped;
  std::uint32_t prepaid;  // Bytes of its latest turn at the shared levels that it has yet to use.
  Nanos due;              // The latest time for which a rate has held it back.
  Lane* next;
  std::array<Store::Queue, kClasses> queues;
  std::array<std::uint32_t, kClasses> spent;  // In bytes, by a class that has a limit.
};

struct Subscriber {
  std::array<Lane, 2> lanes;  // By direction.
};

}  // namespace flowshift::qos
