#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/fabric.h"

namespace flowshift {

// Parses packets, and sets their shard and hash.
class Sharder {
 public:
  explicit Sharder(const Fabric& fabric)
      : chains_(&fabric.chains), hasher_(fabric.hasher), keeps_tags_(fabric.nic != nullptr) {}

  // Returns how many it has done. It stops at a fragment, whose `datagram_id` it sets, and at a
  // frame that is not IP. Those it only parses.
  std::size_t assign(Batch packets, std::uint32_t& datagram_id) const {
    return keeps_tags_ ? assign_keeping_tags(packets, datagram_id)
                       : assign_hashes(packets, datagram_id);
  }
  // For a packet that has been parsed.
  void assign_parsed(Packet& packet) const;

 private:
  std::size_t assign_hashes(Batch packets, std::uint32_t& datagram_id) const;
  std::size_t assign_keeping_tags(Batch packets, std::uint32_t& datagram_id) const;
  template <typename ShardOf>
  std::size_t assign_with(ShardOf shard_of, Batch packets, std::uint32_t& datagram_id) const;
  bool assign_any(Packet& packet, std::uint32_t& datagram_id) const;

  const ChainSet* chains_;
  FlowHasher hasher_;
  bool keeps_tags_;
};

}  // namespace flowshift
