#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "modules/nat/hosts.h"
#include "modules/nat/port_blocks.h"
#include "modules/nat/shared_mappings.h"
#include "workers/nf/gauges.h"

namespace flowshift::nat {

// Shares the pool among hosts, under endpoint-independent mapping. A host can have any port of its
// address, since PortOwners then steers that port's replies to the host's shard.
//
// Only the owner of the host's shard may call it, except for report().
class PortAllocator {
 public:
  // One mapping's place in the pool. A protocol without ports has port 0 and its remote address.
  struct Place {
    Endpoint4 outside;
    Be32 remote;
  };

  struct Ports {
    unsigned first;
    unsigned last;
  };

  // Reads the arguments `max_ports_per_host` and `max_flows_per_host`, and those of the blocks.
  PortAllocator(Setup& setup, const Pool& pool, const PrefixSet& inside,
                const SharedMappings& mappings);

  // Call this when a live change moves the allocator to a new function.
  void serve(const Steering& steering) { steering_ = &steering; }

  bool has_blocks() const { return blocks_ != nullptr; }
  bool may_add_flow(const Host& host) const { return host.flows < most_flows_; }
  bool may_add_mapping(const Host& host) const;

  // Each takes a place for a new mapping, and makes the shard its owner.
  std::optional<Place> take_port(ShardId shard, Host& host, std::uint8_t protocol,
                                 std::uint64_t draw);
  std::optional<Place> take_address(ShardId shard, Host& host, Be32 remote);
  // For one that the host had under another configuration.
  bool take_again(ShardId shard, Host& host, const Place& place);
  void give_back(Host& host, const Place& place);

  // The block of a place that is taken, if no other mapping is in it.
  std::optional<Ports> block_with_only(const Place& place) const;

  void report(Gauges& gauges, const Hosts& hosts) const;

 private:
  struct alignas(kCacheLine) Address {
    std::atomic<std::uint32_t> ports_taken;  // With all of each block that a host holds.
  };

  std::uint32_t address_for(const Host& host) const;
  std::uint32_t address_after(std::uint32_t address, std::size_t turns) const;
  bool is_crowded(std::uint32_t address) const;
  bool must_leave_room(const Host& host, std::uint32_t address) const;
  std::uint32_t number_of(const Place& place) const;
  std::uint32_t block_of(const Place& place) const;

  std::optional<Place> take_single(ShardId shard, Host& host, std::uint32_t address,
                                   std::uint8_t protocol, std::uint64_t draw);
  std::optional<Place> take_in_blocks(ShardId shard, Host& host, std::uint8_t protocol,
                                      std::uint64_t draw);
  std::optional<Place> take_in_block(ShardId shard, Host& host, std::uint32_t block,
                                     std::uint8_t protocol, std::uint64_t draw);
  std::uint32_t add_block(Host& host, std::uint64_t draw);
  bool take_block(std::uint32_t block, Host& host);
  void give_back_if_empty(std::uint32_t block, Host& host);
  bool take_if_free(ShardId shard, Host& host, const Place& place, std::uint8_t protocol);
  bool take(ShardId shard, Host& host, const Place& place);

  const Pool* pool_;
  const SharedMappings* mappings_;
  const Steering* steering_;
  PortOwners* owners_;
  std::unique_ptr<PortBlocks> blocks_;
  std::vector<Address> addresses_;
  std::optional<std::uint64_t> most_ports_;
  std::uint64_t most_flows_;
};

}  // namespace flowshift::nat
