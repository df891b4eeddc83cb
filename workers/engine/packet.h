#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/engine/types.h"
#include "workers/packet/parser.h"

namespace flowshift {

struct Flow;

// What a slot of a core-to-core ring asks of its reader. All but the first two are markers, which
// carry only a shard or queue number; docs/handoff.md has the protocol.
enum class Message : std::uint8_t {
  kAdmit,    // You own this packet's shard: look it up.
  kExecute,  // Run this packet's chain.
  kSwitch,   // Send the shard's packets to its new owner from now on.
  kMark,     // I have sent you my last packet of the shard.
  kFence,    // Tell me when the packets before this one have left.
  kAck,      // They have.
  kGrant,    // The shard's table is yours.
  kAdopt,    // The receive queue is yours.
};

// A frame and what the engine knows of it. Packets are passed by value, in one cache line, so the
// engine never touches the host's own descriptor.
struct alignas(kCacheLine) Packet {
  // Set by the host.
  void* buffer;  // The host's handle; opaque to the engine.
  std::uint8_t* data;
  Nanos arrival;           // Latency runs from here.
  std::uint64_t sequence;  // See sequence_number().
  std::uint32_t length;    // The bytes at `data`.
  std::uint32_t wire_length;
  std::uint8_t port;

  // Set on reception.
  Message message;
  Layout layout;
  union {
    BucketId bucket;  // Until then, and only from a port with a RETA: the entry that steered it.
    ShardId shard;
  };

  // Set by the lookup.
  ChainId chain;
  bool priority : 1;
  // A function may set this, to send the packet back out of the port that it came in by.
  bool turns_back : 1;
  bool is_fragment : 1;
  Direction direction : 5;  // It fills the byte, so that one store sets it all.
  union {
    // From the host, under Config::nic_slots: a NicTag's bits, or 0. A tag takes the hash's place.
    std::uint64_t tag;
    std::uint64_t hash;  // From reception until then. It only tells the lookup where to start.
    Flow* flow;
  };

  // Bits of chain_and_flags().
  static constexpr unsigned kPriorityFlag = 0x0100;
  static constexpr unsigned kChainAndPath = 0x06ff;

  // Equal for packets with the same chain, `turns_back` and `is_fragment`.
  unsigned chain_and_path() const { return chain_and_flags() & kChainAndPath; }
  std::uint16_t chain_and_flags() const {
    std::uint16_t bytes = 0;
    std::memcpy(&bytes, reinterpret_cast<const std::byte*>(this) + offsetof(Packet, chain), 2);
    return bytes;
  }
  std::span<std::uint8_t> frame() const { return {data, length}; }
};
static_assert(sizeof(Packet) == kCacheLine);

// A frame may grow by this much at its front, over a whole chain; see Io::reshape().
constexpr std::size_t kHeadroom = 32;

// Where a frame lies in its buffer.
struct Extent {
  std::uint8_t* data;
  std::uint32_t length;
  std::uint32_t wire_length;
};

using Batch = std::span<Packet* const>;

// Numbers packets in the order in which one source saw them. Order is checked only between packets
// of one source, so a host that knows the order over all its queues uses a single source.
constexpr std::uint64_t sequence_number(std::uint8_t source, std::uint64_t count) {
  return std::uint64_t{source} << 56U | count;
}

constexpr std::uint8_t source_of(std::uint64_t sequence) { return sequence >> 56U; }

constexpr std::uint64_t with_source(std::uint64_t sequence, std::uint8_t source) {
  return sequence_number(source, sequence << 8U >> 8U);
}

constexpr bool was_overtaken(std::uint64_t sequence, std::uint64_t by) {
  return sequence < by && (sequence ^ by) >> 56U == 0;
}

}  // namespace flowshift
