#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "workers/engine/types.h"
#include "workers/packet/address.h"
#include "workers/packet/flow_key.h"

namespace flowshift {

// Maps a packet to its shard, from addresses and ports alone: the chain is not known until the
// shard's owner has looked the flow up. Both directions of a tuple get the same shard.
class Steering {
 public:
  explicit Steering(std::size_t shards) : mask_(static_cast<ShardId>(shards - 1)) {}

  // Keeps all flows of an address in `inside` in one shard.
  void group_by_address(const PrefixSet& inside) { inside_.add(inside); }
  // Replies to translated flows hide their inside address. Where flows are grouped by it, each
  // shard gets a share of the ports at these addresses instead.
  void divide_ports_of(const PrefixSet& outside) { outside_.add(outside); }

  template <typename Address>
  ShardId shard_of(const Tuple<Address>& tuple) const {
    if (!inside_.empty()) [[unlikely]] {
      if (outside_.contains(tuple.destination)) return port_term(tuple.ports.destination);
      if (outside_.contains(tuple.source)) return port_term(tuple.ports.source);
      if (const bool from_inside = inside_.contains(tuple.source);
          from_inside != inside_.contains(tuple.destination)) {
        return address_term(from_inside ? tuple.source : tuple.destination);
      }
    }
    return address_term(tuple.source) ^ address_term(tuple.destination) ^
           fold(tuple.ports.source.value() ^ tuple.ports.destination.value());
  }

  // A port's part in the shard: changing a tuple's port from 0 to `port` XORs its shard with this.
  // So a NAT can choose a port whose replies reach a given shard, without searching.
  ShardId port_term(Be16 port) const { return fold(port.value()); }

  std::size_t shards() const { return mask_ + std::size_t{1}; }

 private:
  // Any aligned run of as many ports as there are shards reaches each shard once.
  ShardId fold(unsigned port) const { return (port ^ port >> 5U ^ port >> 10U) & mask_; }

  ShardId address_term(Be32 address) const { return spread(address.value()); }
  ShardId address_term(const Ipv6Address& address) const {
    return spread(mix(address.high.value(), kMultiplier) ^ address.low.value());
  }
  ShardId spread(std::uint64_t value) const {
    return static_cast<ShardId>(mix(value ^ kMultiplier, kMultiplier) >> 20U) & mask_;
  }

  static constexpr std::uint64_t kMultiplier = 0x9e3779b97f4a7c15;

  ShardId mask_;
  PrefixSet inside_;
  PrefixSet outside_;
};

}  // namespace flowshift
