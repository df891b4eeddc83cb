#pragma once

#include <rte_mbuf.h>

#include <cstdint>
#include <span>

#include "workers/nf/packet.h"

namespace flowshift {

// Fills in a descriptor for each, and numbers them from `sequence`.
inline void describe(std::span<rte_mbuf* const> mbufs, Packet* packets, std::uint8_t port,
                     Nanos now, std::uint64_t sequence) {
#pragma GCC unroll 4
  for (rte_mbuf* mbuf : mbufs) {
    Packet& packet = *packets++;
    packet.buffer = mbuf;
    packet.data = rte_pktmbuf_mtod(mbuf, std::uint8_t*);
    packet.arrival = now;
    packet.sequence = sequence++;
    packet.length = mbuf->data_len;
    packet.wire_length = mbuf->pkt_len;
    packet.port = port;
  }
}

// See Io::reshape(). Of a frame in several mbufs, only the first changes.
inline bool reshape_mbuf(const Packet& packet, const Extent& to) {
  auto* mbuf = static_cast<rte_mbuf*>(packet.buffer);
  const std::ptrdiff_t offset = mbuf->data_off + (to.data - packet.data);
  if (offset < 0 || to.wire_length - to.length != mbuf->pkt_len - mbuf->data_len) return false;
  mbuf->data_off = offset;
  mbuf->data_len = to.length;
  mbuf->pkt_len = to.wire_length;
  return true;
}

}  // namespace flowshift
