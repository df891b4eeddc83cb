#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/shared_state.h"

namespace flowshift {

// Parses packets, and sets their shard and hash.
class Sharder {
 public:
  explicit Sharder(const SharedState& shared_state);

  // Returns how many packets got a shard. It stops at the first fragment or frame that is not IP,
  // which it only parses.
  std::size_t assign(QueueId queue, Batch packets) const {
    if (is_plain_) [[likely]]
      return assign_hashes(packets);
    return chains_->steering().lines().empty() ? assign_keeping_tags(packets)
                                               : assign_lines(queue, packets);
  }
  // The same for one packet, where there is neither a SmartNIC nor a chain of subscribers.
  bool assign(Packet& packet) const;
  // As assign(), for a packet that is unlikely to be plain.
  bool assign_any(Packet& packet) const;
  // For a packet that has been parsed.
  void assign_parsed(Packet& packet) const;

 private:
  std::size_t assign_hashes(Batch packets) const;
  std::size_t assign_keeping_tags(Batch packets) const;
  std::size_t assign_lines(QueueId queue, Batch packets) const;

  const ChainSet* chains_;
  FlowHasher hasher_;
  bool is_plain_;      // There is neither a SmartNIC nor a chain of subscribers.
  KeyScope untagged_;  // With a protocol of 0.
};

}  // namespace flowshift
