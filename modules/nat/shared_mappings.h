#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "modules/nat/pool.h"
#include "workers/base/reservation.h"
#include "workers/flow/flow_index.h"
#include "workers/flow/flow_memory.h"

namespace flowshift::nat {

// Who may begin a flow to a mapping (RFC 4787, section 5).
enum class Filtering : std::uint8_t {
  kEndpointIndependent,      // Anyone (full cone).
  kAddressDependent,         // Any port of an address that has a flow with it.
  kAddressAndPortDependent,  // Nobody.
};

inline Filtering filtering_in(const Argument& argument) {
  return static_cast<Filtering>(
      argument.choice({"endpoint_independent", "address_dependent", "address_and_port_dependent"}));
}

struct Mapping {
  Endpoint4 inside;
  Endpoint4 outside;
};

// Endpoint-independent mappings. All flows of an inside endpoint share one, which lasts as long as
// any of them does.
//
// It needs shards that go by inside address. Then a mapping's inside host and its outside port have
// the same shard (see PortAllocator), and only that shard's owner may call anything but
// inside_of().
class SharedMappings {
 public:
  // Each takes up to 4.5 MiB.
  static constexpr std::uint64_t kMaxAddresses = 1024;

  // One flow's use of a mapping.
  struct Use {
    Mapping mapping;
    std::uint8_t protocol;
    Be32 remote;
    AddressSpace space;
  };

  SharedMappings(const Pool& pool, Filtering filtering, const Config& config);

  static bool maps(std::uint8_t protocol);

  // A mapping exists in one address space. A restored one joins that of its next flow.
  //
  // For any core, since a hairpinned packet is in its sender's shard.
  std::optional<Endpoint4> inside_of(Endpoint4 outside, std::uint8_t protocol,
                                     AddressSpace space) const;
  std::optional<Endpoint4> outside_of(ShardId shard, Endpoint4 inside, std::uint8_t protocol,
                                      AddressSpace space) const;
  // In every address space. Any core may ask.
  bool is_free(Endpoint4 outside, std::uint8_t protocol) const;
  bool admits(ShardId shard, const Use& use) const;

  // The first use makes the mapping, whose outside endpoint must be free. False if there is no
  // room.
  bool join(ShardId shard, const Use& use);
  // True if that ended the mapping.
  bool leave(ShardId shard, const Use& use);

 private:
  // There is one for each protocol, outside address and port.
  struct Slot {
    std::atomic<std::uint64_t> inside;  // 0 while it is free.
    std::atomic<std::uint64_t> space;   // Its bits, set before `inside`.
    std::uint32_t flows;
    // The remote address of one of those flows, or 0. Most mappings have no other, and need no
    // Peer.
    Be32 remote;

    bool holds(Be32 address) const { return remote == address && address != Be32{0}; }
  };

  // A remote address of a mapping's other flows. Kept only for address-dependent filtering.
  struct Peer {
    std::uint32_t slot;
    Be32 address;
    std::uint32_t flows;
  };

  struct alignas(kCacheLine) Indexes {
    FlowIndex slots_by_inside;
    FlowIndex peers;
    std::size_t unplaced = 0;  // Mappings whose address space is unknown.
  };

  std::optional<std::uint32_t> slot_number(Endpoint4 outside, std::uint8_t protocol) const;
  std::uint32_t slot_number(const Use& use) const;
  Slot& slot_at(std::uint32_t number) const { return slots_.data<Slot>()[number]; }
  Peer& peer_at(std::uint32_t number) const { return peers_.data<Peer>()[number]; }
  FlowIndex::Tag tag_of(Endpoint4 inside, std::uint8_t protocol, std::uint64_t space) const;
  bool index(ShardId shard, const Use& use);
  void unindex(ShardId shard, const Use& use, std::uint64_t space);
  FlowIndex::Tag peer_tag(const Use& use) const;

  std::optional<std::uint32_t> find_peer(ShardId shard, const Use& use) const;
  bool add_remote(ShardId shard, Slot& slot, const Use& use);
  void remove_remote(ShardId shard, Slot& slot, const Use& use);

  const Pool* pool_;
  Filtering filtering_;
  FlowHasher hasher_;
  Reservation slots_;
  Reservation peers_;
  FlowMemory memory_;  // Its entries are empty: it gives out peers' numbers, and room for indexes.
  std::vector<Indexes> indexes_;
};

}  // namespace flowshift::nat
