#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "workers/base/reservation.h"
#include "workers/base/time.h"
#include "workers/net/parser.h"
#include "workers/nf/types.h"

namespace flowshift {

struct Flow;

template <typename Address>
using IpHeaderFor = std::conditional_t<std::is_same_v<Address, Be32>, Ipv4Header, Ipv6Header>;

// What a slot of a core-to-core ring asks of its reader. All but the first two are markers, which
// carry only a shard or queue number; docs/handoff.md has the protocol.
enum class Message : std::uint8_t {
  kAdmit,       // You own this packet's shard: look it up.
  kExecute,     // Run this packet's chain.
  kSwitch,      // Send the shard's packets to its new owner from now on.
  kMark,        // I have sent you my last packet of the shard.
  kFence,       // Tell me when the packets before this one in its ring have left.
  kAck,         // Those in the priority ring have.
  kRegularAck,  // Those in the regular ring have.
  kGrant,       // The shard's table is yours, and its priority flows may run.
  kRelease,     // So may its regular flows.
  kAdopt,       // The receive queue is yours.
};

// A frame and what the engine knows of it. Packets are passed by value, in one cache line, so the
// engine never touches the driver's own descriptor.
struct alignas(kCacheLine) Packet {
  // Set by the Io that received it.
  void* buffer;  // The Io's handle; opaque to the engine.
  std::uint8_t* data;
  Nanos arrival;           // Latency runs from here.
  std::uint64_t sequence;  // See sequence_number().
  std::uint32_t length;    // The bytes at `data`.
  std::uint32_t wire_length;
  std::uint8_t port;

  Message message;  // Set by the sender, on a ring.

  // Set by the lookup.
  ChainId chain;
  bool priority : 1;
  // A function may set this, to send the packet back out of the port that it came in by.
  bool turns_back : 1;
  bool is_fragment : 1;
  Direction direction : 5;  // It fills the byte, so that one store sets it all.

  // Set on reception.
  Layout layout;
  union {
    BucketId bucket;  // Before reception: the RETA entry that steered it, if there is a RETA.
    ShardId shard;
  };

  union {
    // From the Io, if there is a SmartNIC: a NicTag's bits, or 0. A tagged packet needs no hash.
    std::uint64_t tag;
    std::uint64_t hash;  // From reception until the lookup, which it tells where to start.
    Flow* flow;
  };

  void set_class(ChainId its_chain, bool its_priority, Direction its_direction) {
    chain = its_chain;
    priority = its_priority;
    turns_back = false;
    is_fragment = false;
    direction = its_direction;
  }

  // Bits of chain_and_flags().
  static constexpr unsigned kPriorityFlag = 0x0100;
  static constexpr unsigned kChainAndPath = 0x06ff;

  static auto chain_and_flags_for(const auto& its_chain, const auto& has_priority,
                                  const auto& is_reply) {
    return its_chain | has_priority << 8U | is_reply << 11U;
  }
  void set_chain_and_flags(std::uint16_t bytes) {
    std::memcpy(reinterpret_cast<std::byte*>(this) + offsetof(Packet, chain), &bytes, 2);
  }
  // Equal for packets with the same chain, `turns_back` and `is_fragment`.
  unsigned chain_and_path() const { return chain_and_flags() & kChainAndPath; }
  std::uint16_t chain_and_flags() const {
    std::uint16_t bytes = 0;
    std::memcpy(&bytes, reinterpret_cast<const std::byte*>(this) + offsetof(Packet, chain), 2);
    return bytes;
  }
  // `wire_length`, `port` and chain_and_flags() in one word, for loops over a batch that is
  // leaving.
  std::uint64_t departure_word() const {
    std::uint64_t word = 0;
    std::memcpy(&word, reinterpret_cast<const std::byte*>(this) + offsetof(Packet, wire_length), 8);
    return word;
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

// A batch that is leaving, with its sums and with what its packets have in common. One loop without
// branches finds all that, so no layer on the way out needs a loop of its own.
class TxBatch : public Batch {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it is the same batch.
  TxBatch(Batch packets) : Batch(packets) {
    if (packets.empty()) return;
    const std::uint64_t first = packets.front()->departure_word();
    const Nanos arrival = packets.front()->arrival;
#pragma GCC unroll 4
    for (const Packet* packet : packets) {
      const std::uint64_t word = packet->departure_word();
      differences_ |= word ^ first;
      other_arrivals_ |= packet->arrival ^ arrival;
      sums_ += word & (kPriority | kWireLength);
    }
  }

  bool has_one_port_and_path() const { return (differences_ & (kPort | kChainAndPath)) == 0; }
  bool has_one_arrival_and_chain() const {
    return (other_arrivals_ | (differences_ & kChain)) == 0;
  }
  std::uint64_t bytes() const { return sums_ % kPriority; }
  std::size_t with_priority() const { return sums_ / kPriority; }

 private:
  static_assert(offsetof(Packet, port) == offsetof(Packet, wire_length) + 4);
  static_assert(offsetof(Packet, chain) == offsetof(Packet, wire_length) + 6);
  static constexpr std::uint64_t kWireLength = 0xffff'ffff;
  static constexpr std::uint64_t kPort = std::uint64_t{0xff} << 32U;
  static constexpr std::uint64_t kChainAndPath = std::uint64_t{Packet::kChainAndPath} << 48U;
  static constexpr std::uint64_t kChain = std::uint64_t{0xff} << 48U;
  static constexpr std::uint64_t kPriority = std::uint64_t{Packet::kPriorityFlag} << 48U;

  std::uint64_t differences_ = 0;
  std::uint64_t other_arrivals_ = 0;
  std::uint64_t sums_ = 0;
};

// Numbers packets in the order in which one source saw them. Order is checked only between packets
// of one source, so an Io that knows the order over all its queues uses a single source.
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
