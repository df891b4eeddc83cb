// What a router does to a packet for the link that it leaves by. Each takes a frame that holds a
// whole IP packet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/live/router/ip_frame.h"
#include "workers/live/tx_ports.h"

namespace flowshift {

// Adds, changes or removes the VLAN tag. False if the buffer has no room.
bool set_vlan(Packet& packet, const LinkHeader& header, std::uint16_t vlan, TxPorts& tx_ports);

// Lowers the MSS option of a TCP SYN to `most`. `segment` begins at the TCP header.
void clamp_mss(std::span<std::uint8_t> segment, std::size_t most);

// Forwards the packet, in fragments if it is longer than the MTU and may be fragmented.
void send_within_mtu(Packet& packet, PortId port, std::size_t mtu, TxPorts& tx_ports);

}  // namespace flowshift
