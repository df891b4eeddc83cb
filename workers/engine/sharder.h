#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/fabric.h"

namespace flowshift {

// Parses packets, and sets their shard and hash.
class Sharder {
 public:
  explicit Sharder(const Fabric& fabric) : chains_(&fabric.chains), hasher_(fabric.hasher) {}

  // Returns how many it has done. It stops at a fragment, whose `datagram_id` it sets, and at a
  // frame that is not IP. Those it only parses.
  std::size_t assign(Batch packets, std::uint32_t& datagram_id) const;
  // For a packet that has been parsed.
  void assign_parsed(Packet& packet) const;

 private:
  template <typename ShardOf>
  std::size_t assign_with(ShardOf shard_of, Batch packets, std::uint32_t& datagram_id) const;
  bool assign_any(Packet& packet, std::uint32_t& datagram_id) const;

  const ChainSet* chains_;
  FlowHasher hasher_;
};

}  // namespace flowshift
