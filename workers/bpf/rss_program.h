// Receive-side scaling as a NIC does it, twice over: for the kernel, which picks a packet's queue,
// and for the reader, whom the kernel does not tell the hash. The two must agree on every frame.
//
// Whole TCP and UDP packets hash by addresses and ports, other IP packets by addresses, and the
// rest to 0. For a packet socket, the kernel has taken off the outer VLAN tag before either looks.
#pragma once

#include <linux/bpf.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "workers/bpf/assembler.h"

namespace flowshift {

// Where the kernel shows a program its packet from.
enum class PacketStart : std::uint8_t { kNetwork, kEthernet };

// For a packet whose source or destination port is set in the map, the queue is so much higher. The
// map's one entry has a byte for each port.
struct PrioritySteering {
  int map_descriptor;
  std::size_t offset;
};

// A socket filter that returns entry `hash % buckets` of an array map of 32-bit numbers.
std::vector<bpf_insn> rss_program(int map_descriptor, std::size_t buckets, PacketStart start,
                                  std::optional<PrioritySteering> priority = {});

// Its last step: from the XOR of the tuple's 32-bit words to that entry, in register 0. It uses the
// top 4 bytes of the stack.
void choose_queue(Assembler& code, Assembler::Register tuple, int map_descriptor,
                  std::size_t buckets);

std::uint16_t rss_hash(std::span<const std::uint8_t> frame);

}  // namespace flowshift
