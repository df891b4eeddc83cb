#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "workers/net/flow_key.h"

namespace flowshift {

// Both directions together. Times count from the trace's first packet.
struct FlowCounts {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t first_ns = 0;
  std::uint64_t last_ns = 0;
};

template <typename Address>
struct CountedFlow {
  Tuple<Address> tuple;  // As its first packet had it.
  std::uint8_t protocol;
  bool has_syn = false;
  FlowCounts counts;
};

// Every connection of a trace, exactly. The index is open addressing with linear probing.
template <typename Address>
class FlowCensus {
 public:
  using Flow = CountedFlow<Address>;

  // A flow that is new has no packets.
  Flow& find_or_add(const Tuple<Address>& tuple, std::uint8_t protocol) {
    if (flows_.size() >= slots_.size() / 2) grow();
    const auto hash = static_cast<std::uint32_t>(hasher_(tuple, protocol));
    for (std::size_t position = hash;; ++position) {
      Slot& slot = slot_at(position);
      if (slot.number == 0) {
        flows_.push_back({.tuple = tuple, .protocol = protocol});
        slot = {.hash = hash, .number = static_cast<std::uint32_t>(flows_.size())};
        return flows_.back();
      }
      if (slot.hash != hash) continue;
      Flow& flow = flows_[slot.number - 1];
      if (flow.protocol == protocol && (flow.tuple == tuple || flow.tuple == tuple.reversed()))
        return flow;
    }
  }

  // Two steps that bring a lookup's memory into the cache. The second needs the first's.
  void prefetch_slot(const Tuple<Address>& tuple, std::uint8_t protocol) {
    __builtin_prefetch(&slot_at(static_cast<std::uint32_t>(hasher_(tuple, protocol))));
  }
  void prefetch_flow(const Tuple<Address>& tuple, std::uint8_t protocol) {
    const auto hash = static_cast<std::uint32_t>(hasher_(tuple, protocol));
    const Slot& slot = slot_at(hash);
    if (slot.number == 0 || slot.hash != hash) return;
    const Flow& flow = flows_[slot.number - 1];
    __builtin_prefetch(&flow.tuple);
    __builtin_prefetch(&flow.counts.last_ns);
  }

  // In the order that they began.
  const std::deque<Flow>& flows() const { return flows_; }

 private:
  static constexpr std::size_t kFirstSlots = 1024;  // A power of two.

  struct Slot {
    std::uint32_t hash;
    std::uint32_t number;  // From 1; 0 is an empty slot.
  };

  Slot& slot_at(std::size_t position) { return slots_[position & (slots_.size() - 1)]; }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number == 0) continue;
      std::size_t position = slot.hash;
      while (slot_at(position).number != 0) ++position;
      slot_at(position) = slot;
    }
  }

  FlowHasher hasher_;
  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
  std::deque<Flow> flows_;  // Unlike a vector, it never needs room for two copies.
};

}  // namespace flowshift
