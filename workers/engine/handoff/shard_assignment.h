#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/nf/types.h"

namespace flowshift {

struct Pin {
  FlowId flow;
  CoreId core;

  friend bool operator==(const Pin&, const Pin&) = default;
};

// Where one shard's flows run. It depends only on what a flow's first packet fixed, so a new route
// visits no entries.
struct ShardAssignment {
  static constexpr std::size_t kMaxPins = 8;

  std::array<Pin, kMaxPins> pin_slots{};  // Sorted by flow, then zeros.
  CoreId owner = 0;
  CoreId offloader = 0;         // 0 while `threshold` is.
  std::uint16_t threshold = 0;  // Regular flows in slices below it go to the offloader.
  std::uint8_t pin_count = 0;

  std::span<const Pin> pins() const { return {pin_slots.data(), pin_count}; }
  bool stays_on_owner() const { return (threshold | pin_count) == 0; }

  CoreId executor(FlowId flow, bool priority) const {
    for (const Pin& pin : pins()) {
      if (pin.flow == flow) return pin.core;
    }
    return !priority && slice_of(flow) < threshold ? offloader : owner;
  }

  CoreSet executors() const {
    CoreSet cores;
    cores.add(owner);
    if (threshold != 0) cores.add(offloader);
    for (const Pin& pin : pins()) cores.add(pin.core);
    return cores;
  }

  friend bool operator==(const ShardAssignment&, const ShardAssignment&) = default;
};

// One shard's change of route. The control thread writes it before the hand-off begins, and cores
// only read.
struct Handoff {
  ShardAssignment from;
  ShardAssignment to;
  CoreSet readers;  // The cores that read a receive queue, and so forward to owners.

  bool moves_shard() const { return from.owner != to.owner; }
  bool reroutes(FlowId flow, bool priority) const {
    return from.executor(flow, priority) != to.executor(flow, priority);
  }
};

}  // namespace flowshift
