#pragma once

#include "workers/base/simd.h"
#include "workers/engine/burst_mask.h"
#include "workers/engine/slow_path/sharder.h"

namespace flowshift {

// A value for each packet of a burst. Vector loops also work on the places after the last packet.
template <typename T>
struct alignas(kCacheLine) Column : std::array<T, kBatch> {};

// What the fast path needs of a burst's headers. Words are as they lie in the frame.
//
// A packet is *simple* if it is whole TCP or UDP, with at most one VLAN tag and no IP options or
// extension headers. A simple TCP segment has ACK set, and none of SYN, FIN and RST.
struct ParsedBurst {
  // A row is 16 bytes of a frame. The tuple's row ends with the ports.
  static constexpr std::uint32_t kRowBytes = sizeof(simd::Words4);
  static constexpr std::uint32_t kRowToPorts = kRowBytes - sizeof(Ports);

  Batch packets;
  BurstMask simple;
  BurstMask ipv6;     // Of the simple packets.
  BurstMask sharded;  // These have been through the Sharder.

  // For IPv4 the row has the next four columns.
  Column<std::uint8_t*> tuple_row;
  Column<std::uint32_t> ttl_protocol_checksum;
  Column<std::uint32_t> source;
  Column<std::uint32_t> destination;
  Column<std::uint32_t> ports;
  Column<std::uint32_t> checksum;
  Column<std::uint32_t> checksum_at;  // From the row.
  Column<std::uint32_t> wire_length;
  Column<std::uint32_t> ingress;  // See CachedAction. It has the forward bit of its port's side.
  // BurstHasher adds these, and folds the addresses of IPv6 into the columns above.
  Column<FlowIndex::Tag> tag;
  Column<std::uint32_t> shard;

  // The addresses and the ports lie together, as in a tuple.
  Tuple6& tuple6(std::size_t i) const {
    return header_at<Tuple6>(tuple_row[i] + kRowBytes - sizeof(Tuple6));
  }
};

class BurstParser {
 public:
  BurstParser(const SharedState& shared_state, const Sharder& sharder, bool has_wide_vectors);

  // Like Sharder::assign(), it stops at a fragment and at a frame that is not IP, unless the
  // packets have their shards already.
  void parse(Batch packets, bool have_shards, ParsedBurst& burst);

 private:
  std::size_t find_rows(Batch packets, ParsedBurst& burst);
  bool find_other_row(std::size_t i, Packet& packet, ParsedBurst& burst);
  template <typename Words>
  BurstMask load_columns(std::size_t first, ParsedBurst& burst) const;
  void shard_the_others(BurstMask others, ParsedBurst& burst) const;

  Column<std::uint32_t> captured_{};  // Each frame's length without a VLAN tag.
  const Sharder* sharder_;
  bool has_wide_vectors_;
  std::array<std::uint32_t, 256> ingress_of_port_;
  std::vector<std::uint32_t> ingress_of_vlan_;  // Added to the port's word.
  // Vector loops read this for the places that have no IP packet.
  std::array<std::uint8_t, kCacheLine> no_frame_{};
};

}  // namespace flowshift
