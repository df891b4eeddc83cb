// What the cores and the control thread share of a SmartNIC's table; see docs/smartnic.md.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "workers/base/counter.h"
#include "workers/base/ring.h"
#include "workers/nf/delegation.h"

namespace flowshift {

// A place in the NIC's table, and which of its occupants is meant. It fits the 24 bits of an
// rte_flow MARK, and is never 0.
struct NicTag {
  static constexpr std::uint8_t kLastGeneration = 254;

  std::uint16_t slot = 0;
  std::uint8_t generation = 0;

  static NicTag from(std::uint64_t bits) {
    return {.slot = static_cast<std::uint16_t>(bits),
            .generation = static_cast<std::uint8_t>(bits >> 16U)};
  }
  std::uint32_t bits() const { return std::uint32_t{generation} << 16U | slot; }
  // A hash looks like a tag about once in four billion times, and is then treated as a stale tag.
  static bool is_one(std::uint64_t tag_or_hash) { return tag_or_hash >> 32U == 0; }
};

// The control thread sends it to a shard's owner, who sends it back with the second half filled in.
struct NicRequest {
  enum class Outcome : std::uint8_t { kDone, kTryAgain, kNoSuchFlow, kUnfit };

  struct Way {
    Tuple4 tuple;
    std::optional<Tuple4> rewritten;  // If the chain lets the NIC run it.
  };

  FlowId flow;
  ShardId shard;
  NicTag tag;
  bool stays;    // Otherwise the flow gives up its slot.
  bool insists;  // If another core is running the flow, make do without its functions.
  std::array<NicCount, 2> traffic;  // By direction, since the last request. Zero if not taken.

  Outcome outcome;
  std::uint8_t protocol;
  ChainId chain;
  Nanos idle;
  Nanos idle_limit;
  std::array<Way, 2> ways;
};

class NicTable {
 public:
  static constexpr std::size_t kMostRequests = 128;  // Under way at once.

  struct alignas(kCacheLine) Channel {
    Ring<NicRequest> asked{kMostRequests};
    Ring<NicRequest> answered{kMostRequests};
    // The slots of flows that have had a reset or a SYN. A core must soon see whether they go on.
    Ring<std::uint16_t> resets{kMostRequests};
    Counter good_tags;
    Counter bad_tags;
  };

  NicTable(std::size_t slots, std::size_t cores) : slots_(slots), channels_(cores) {}

  Channel& channel(CoreId core) { return channels_[core]; }

  // The rest is for the owner of `shard`. No tag can lead it to an entry that is another core's, or
  // that has been freed.
  std::optional<std::uint32_t> flow_number(std::uint64_t tag, ShardId shard) const {
    const std::size_t slot = NicTag::from(tag).slot;
    if (slot >= slots_.size()) return std::nullopt;
    const std::uint64_t occupant = slots_[slot].load(std::memory_order_relaxed);
    if (occupant >> 32U != seal(tag, shard)) return std::nullopt;
    return static_cast<std::uint32_t>(occupant);
  }
  void occupy(NicTag tag, ShardId shard, std::uint32_t flow_number) {
    slots_[tag.slot].store(seal(tag.bits(), shard) << 32U | flow_number, std::memory_order_relaxed);
  }
  void vacate(NicTag tag) { slots_[tag.slot].store(0, std::memory_order_relaxed); }

 private:
  // Never 0, which is a vacant slot's.
  static std::uint64_t seal(std::uint64_t tag, ShardId shard) {
    return (tag & 0xffff'0000U) | (shard + 1U);
  }

  std::vector<std::atomic<std::uint64_t>> slots_;
  std::deque<Channel> channels_;
};

}  // namespace flowshift
