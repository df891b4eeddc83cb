#pragma once

#include <cstdint>
#include <vector>

#include "workers/base/counter.h"
#include "workers/flow/flow_index.h"
#include "workers/net/flow_key.h"
#include "workers/nf/config.h"

namespace flowshift::nat {

constexpr std::uint32_t kNoBlock = ~0U;

// An inside host, for as long as it has a flow with a mapping from the pool.
struct Host {
  // The control thread reads these two.
  Counter address;
  Counter mappings;

  std::uint32_t number;
  std::uint32_t flows;
  std::uint32_t paired_address;  // By its number in the pool. It holds while there are mappings.
  std::uint32_t first_block;
  AddressSpace space;  // Subscribers on two VLANs may have the same address.

  Be32 inside() const { return Be32{static_cast<std::uint32_t>(address.get())}; }
};

// Only the owner of a host's shard may find or change it.
class Hosts {
 public:
  struct Usage {
    Be32 address;
    std::uint64_t mappings;
  };

  explicit Hosts(const Config& config);

  Host* find(ShardId shard, Be32 address, AddressSpace space) const;
  // Null if there is no room.
  Host* find_or_add(ShardId shard, Be32 address, AddressSpace space);
  void remove_if_unused(ShardId shard, const Host& host);

  // Any thread. The hosts that have mappings, in no order.
  std::vector<Usage> usage() const;

 private:
  struct alignas(kCacheLine) Index {
    FlowIndex by_address;
  };

  FlowIndex::Tag tag_of(Be32 address, AddressSpace space) const;
  Host& at(std::uint32_t number) const { return hosts_.data<Host>()[number]; }

  FlowHasher hasher_;
  Reservation hosts_;
  FlowMemory memory_;  // Its entries are empty: it gives out hosts' numbers, and room for indexes.
  std::vector<Index> indexes_;
};

}  // namespace flowshift::nat
