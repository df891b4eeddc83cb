// The one parse that a packet gets. It never reads past the captured bytes, and it trusts no
// length field: capture tools and segmentation offload both leave those wrong.
#pragma once

#include <cstdint>
#include <span>

#include "workers/packet/headers.h"

namespace flowshift {

enum class Network : std::uint8_t {
  kIpv4,
  kIpv6,
  kOther,      // Not IP, or captured too short to tell its addresses.
  kMalformed,  // No sender could have meant it.
};

enum class Fragment : std::uint8_t { kWhole, kFirst, kLater };

// Where a frame's headers are. For IPv4 and IPv6 the fixed IP header is all there; of the transport
// header, only what `has_ports` promises.
struct Layout {
  // An echo's identifier is the requester's port, and the responder's is 0. Both are 0 if unknown.
  Ports ports;
  std::uint16_t transport_offset;
  std::uint8_t network_offset;
  std::uint8_t protocol;
  Network network;
  Fragment fragment : 2;
  // `ports` were read from this very frame.
  bool has_ports : 1;
  // `ports` are those of this later fragment's first.
  bool inherits_ports : 1;

  bool is_ip() const { return network <= Network::kIpv6; }
};

// Fills in `layout`, and returns the identification of a fragment's datagram.
std::uint32_t parse_any(std::span<const std::uint8_t> frame, std::uint32_t wire_length,
                        Layout& layout);

// The same, with untagged and unfragmented TCP and UDP over IPv4 taken inline.
inline std::uint32_t parse(std::span<const std::uint8_t> frame, std::uint32_t wire_length,
                           Layout& layout) {
  constexpr std::size_t kNetwork = sizeof(EthernetHeader);
  constexpr std::size_t kTransport = kNetwork + sizeof(Ipv4Header);
  if (frame.size() >= kTransport + sizeof(Ports)) [[likely]] {
    const auto& ip = header_at<Ipv4Header>(&frame[kNetwork]);
    const bool tcp = ip.protocol == protocol::kTcp;
    const std::size_t shortest = sizeof(Ipv4Header) + (tcp ? sizeof(TcpHeader) : sizeof(UdpHeader));
    constexpr Be16 kFragmented{Ipv4Header::kMoreFragments | Ipv4Header::kOffsetMask};
    if (header_at<EthernetHeader>(frame.data()).type == Be16{ether_type::kIpv4} &&
        ip.version_and_length == 0x45 && (ip.fragment.raw() & kFragmented.raw()) == 0 &&
        (ip.protocol == protocol::kUdp) != tcp && ip.total_length.value() >= shortest) [[likely]] {
      layout = Layout{.ports = header_at<Ports>(&frame[kTransport]),
                      .transport_offset = kTransport,
                      .network_offset = kNetwork,
                      .protocol = ip.protocol,
                      .network = Network::kIpv4,
                      .fragment = Fragment::kWhole,
                      .has_ports = true,
                      .inherits_ports = false};
      return 0;
    }
  }
  return parse_any(frame, wire_length, layout);
}

}  // namespace flowshift
