#pragma once

#include <cstddef>
#include <unordered_map>

namespace flowshift::verify {

// What the device between the captures may change. An IP packet's MAC addresses always may.
struct Matchers {
  bool nat = false;   // One end's IPv4 address and port, and the TTL or hop limit.
  bool vlan = false;  // VLAN tags, MPLS labels and PPPoE headers.
  bool gre = false;   // A GRE tunnel around the packet.
};

// What makes a packet of one capture the same as a packet of the other.
struct Rules {
  Matchers matchers;
  bool compare_checksums = true;
  // By a datagram's length: how much of it both captures hold, where they were cut differently.
  std::unordered_map<std::size_t, std::size_t> common_bytes;
};

}  // namespace flowshift::verify
