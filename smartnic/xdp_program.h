// The SmartNIC's program. With `is_offloaded` it keeps to what a Netronome NFP can run.
#pragma once

#include <linux/bpf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/bpf/bpf.h"

namespace flowshift::xdp {

struct MapShapes {
  bpf::MapShape entries;   // NicKey to Entry.
  bpf::MapShape counters;  // NicCount.
  bpf::MapShape queues;    // The RETA.
};

MapShapes map_shapes(std::size_t table, std::size_t buckets);

// What is fixed in one device's program.
struct Setting {
  // Descriptors of the maps.
  int entries;
  int counters;
  int queues;
  std::size_t buckets;  // 0 without a RETA.
  bool is_offloaded;
  bool is_routed;
  std::size_t mtu;
  int interface;
  std::array<std::uint8_t, 6> mac;
  int partner;  // Where a wire's frames leave.
};

std::vector<bpf_insn> program(const Setting& setting);

// For a group of packet sockets: it returns the queue that the Shim names.
std::vector<bpf_insn> fanout_program();

}  // namespace flowshift::xdp
