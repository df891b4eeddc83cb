#pragma once

#include <rte_mbuf.h>

#include <cstdint>
#include <span>

#include "workers/engine/packet.h"

namespace flowshift {

// Fills in a descriptor for each, and numbers them from `sequence`.
inline void describe(std::span<rte_mbuf* const> mbufs, Packet* packets, Nanos now,
                     std::uint64_t sequence) {
  for (rte_mbuf* mbuf : mbufs) {
    Packet& packet = *packets++;
    packet.buffer = mbuf;
    packet.data = rte_pktmbuf_mtod(mbuf, std::uint8_t*);
    packet.arrival = now;
    packet.sequence = sequence++;
    packet.length = mbuf->data_len;
    packet.wire_length = mbuf->pkt_len;
  }
}

}  // namespace flowshift
