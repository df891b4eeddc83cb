#pragma once

#include <bit>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <ranges>

#include "workers/base/time.h"

namespace flowshift {

using CoreId = std::uint8_t;
using ShardId = std::uint16_t;
using QueueId = std::uint16_t;
using BucketId = std::uint16_t;  // An entry of a port's redirection table.
using ChainId = std::uint8_t;
// The low bits of the hash of a flow's key. It names the flow in pins and telemetry.
using FlowId = std::uint64_t;
constexpr unsigned kFlowIdBits = 47;
constexpr FlowId flow_id_of(std::uint64_t hash) { return hash % (FlowId{1} << kFlowIdBits); }

constexpr QueueId kNoQueue = 0xffff;

constexpr std::size_t kMaxCores = 64;
constexpr std::size_t kMaxShards = 4096;
using ShardSet = std::bitset<kMaxShards>;
constexpr std::size_t kMaxBuckets = 4096;
constexpr std::size_t kMaxChains = 64;
constexpr std::size_t kMaxFunctions = 32;
constexpr std::size_t kBatch = 64;
// The longest that a core spends on regular packets at a time, or delays finished packets to send
// them in one batch.
constexpr Nanos kQuantum = 10 * kMicrosecond;

// How soon a core polls again for a finished transmission or for room, since nothing signals those.
constexpr Nanos kRetry = 10 * kMicrosecond;

// A hash divides a shard's flows into slices. A shard's ratio is the number of slices offloaded.
constexpr unsigned kSlices = 256;
constexpr unsigned slice_of(FlowId flow) {
  return static_cast<unsigned>(flow >> (kFlowIdBits - 8));
}

// Forward is the direction of the flow's first packet.
enum class Direction : std::uint8_t { kForward, kReply };
constexpr Direction opposite(Direction direction) {
  return direction == Direction::kForward ? Direction::kReply : Direction::kForward;
}

constexpr auto core_ids(std::size_t count) {
  return std::views::iota(CoreId{0}, static_cast<CoreId>(count));
}

class CoreSet {
 public:
  CoreSet() = default;
  explicit CoreSet(std::uint64_t bits) : bits_(bits) {}
  static CoreSet first(std::size_t count) {
    return CoreSet(~std::uint64_t{0} >> (kMaxCores - count));
  }

  void add(CoreId core) { bits_ |= std::uint64_t{1} << core; }
  bool contains(CoreId core) const { return (bits_ >> core & 1U) != 0; }
  unsigned size() const { return static_cast<unsigned>(std::popcount(bits_)); }
  bool empty() const { return bits_ == 0; }

  template <typename Visitor>
  void for_each(Visitor visitor) const {
    for (std::uint64_t left = bits_; left != 0; left &= left - 1) {
      visitor(static_cast<CoreId>(std::countr_zero(left)));
    }
  }

  friend CoreSet operator|(CoreSet a, CoreSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  std::uint64_t bits_ = 0;
};

}  // namespace flowshift
