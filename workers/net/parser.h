// The one parse that a packet gets. It never reads past the captured bytes, and it trusts no length
// field: capture tools and TSO both leave those wrong.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "workers/net/headers.h"

namespace flowshift {

enum class Network : std::uint8_t {
  kIpv4,
  kIpv6,
  kOther,      // Not IP, or captured too short to tell its addresses.
  kMalformed,  // No sender could have meant it.
  kLine,       // A subscriber's, whatever it carries. Only Lines::recognise() says so.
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
  // Unfragmented TCP or UDP over IPv4 without options, with the fixed transport header all there.
  bool is_plain : 1;

  // Set by the engine. This ICMP error belongs to the flow of the packet that it quotes.
  bool is_related : 1;
  // Set by the engine. The flow's key may differ from this packet's tuple; see
  // Steering::visit_key().
  bool has_other_key : 1;
  // Set by the engine, for Network::kLine: it goes to the subscriber.
  bool is_downstream : 1;

  bool is_ip() const { return network <= Network::kIpv6; }
};

void parse_any(std::span<const std::uint8_t> frame, std::uint32_t wire_length, Layout& layout);

// The same for bytes that begin at an IP header.
Layout parse_datagram(std::span<const std::uint8_t> bytes, Network network);

// The length of a plain IPv4 packet's headers, by its protocol. It is a table because TCP and UDP
// alternate at random, and a branch would miss.
inline constexpr auto kShortestPlain = [] {
  std::array<std::uint32_t, 256> lengths{};
  lengths.fill(1U << 24U);
  lengths[protocol::kTcp] = sizeof(Ipv4Header) + sizeof(TcpHeader);
  lengths[protocol::kUdp] = sizeof(Ipv4Header) + sizeof(UdpHeader);
  return lengths;
}();

// Whether the packet is whole TCP or UDP, without options or extension headers, and its fixed
// transport header lies within the `length` bytes that were captured from `ip` on.
inline bool is_plain(const Ipv4Header& ip, std::size_t length) {
  constexpr Be16 kFragmented{Ipv4Header::kFragmentBits};
  const std::size_t shortest = kShortestPlain[ip.protocol];
  return ip.version_and_length == 0x45 && (ip.fragment.raw() & kFragmented.raw()) == 0 &&
         ip.total_length.value() >= shortest && length >= shortest;
}

inline bool is_plain(const Ipv6Header& ip, std::size_t length) {
  const std::size_t shortest = kShortestPlain[ip.next_header] - sizeof(Ipv4Header);
  return ip.version_class_and_label.value() >> 28U == 6 && ip.payload_length.value() >= shortest &&
         length >= sizeof(ip) + shortest;
}

// Most frames are plain and untagged. False for any other.
inline bool parse_plain(std::span<const std::uint8_t> frame, Layout& layout) {
  constexpr std::size_t kNetwork = sizeof(EthernetHeader);
  constexpr std::size_t kTransport = kNetwork + sizeof(Ipv4Header);
  if (frame.size() < kTransport + sizeof(UdpHeader)) return false;
  const auto& ip = header_at<Ipv4Header>(&frame[kNetwork]);
  if (header_at<EthernetHeader>(frame.data()).type != Be16{ether_type::kIpv4} ||
      !is_plain(ip, frame.size() - kNetwork)) {
    return false;
  }
  const std::uint8_t transport = ip.protocol;
  static constexpr Layout kPlain{.transport_offset = kTransport,
                                 .network_offset = kNetwork,
                                 .network = Network::kIpv4,
                                 .fragment = Fragment::kWhole,
                                 .has_ports = true,
                                 .is_plain = true};
  const Ports ports = header_at<Ports>(&frame[kTransport]);
  layout = kPlain;
  layout.ports = ports;
  layout.protocol = transport;
  return true;
}

// The same behind one VLAN tag.
inline bool parse_plain_tagged(std::span<const std::uint8_t> frame, Layout& layout) {
  if (frame.size() < sizeof(EthernetHeader) ||
      header_at<EthernetHeader>(frame.data()).type != Be16{ether_type::kVlan} ||
      !parse_plain(frame.subspan(kVlanTagBytes), layout)) {
    return false;
  }
  layout.network_offset = sizeof(EthernetHeader) + kVlanTagBytes;
  layout.transport_offset = sizeof(EthernetHeader) + kVlanTagBytes + sizeof(Ipv4Header);
  return true;
}

// Untagged TCP or UDP over IPv6, without extension headers. False for any other frame.
inline bool parse_simple_ipv6(std::span<const std::uint8_t> frame, Layout& layout) {
  constexpr std::size_t kNetwork = sizeof(EthernetHeader);
  constexpr std::size_t kTransport = kNetwork + sizeof(Ipv6Header);
  if (frame.size() < kTransport ||
      header_at<EthernetHeader>(frame.data()).type != Be16{ether_type::kIpv6}) {
    return false;
  }
  const auto& ip = header_at<Ipv6Header>(&frame[kNetwork]);
  if (!is_plain(ip, frame.size() - kNetwork)) return false;
  static constexpr Layout kSimple{.transport_offset = kTransport,
                                  .network_offset = kNetwork,
                                  .network = Network::kIpv6,
                                  .fragment = Fragment::kWhole,
                                  .has_ports = true};
  const Ports ports = header_at<Ports>(&frame[kTransport]);
  const std::uint8_t transport = ip.next_header;
  layout = kSimple;
  layout.ports = ports;
  layout.protocol = transport;
  return true;
}

inline void parse(std::span<const std::uint8_t> frame, std::uint32_t wire_length, Layout& layout) {
  if (parse_plain(frame, layout) || parse_simple_ipv6(frame, layout) ||
      parse_plain_tagged(frame, layout))
    return;
  parse_any(frame, wire_length, layout);
}

// Where in the frame an IP packet ends, by its own header and without a short frame's padding. The
// capture may end earlier. TSO and jumbograms leave the header's length at zero.
inline std::size_t end_of_datagram(const std::uint8_t* frame, const Layout& layout,
                                   std::size_t wire_length) {
  const std::uint8_t* ip = frame + layout.network_offset;
  const bool is_ipv4 = layout.network == Network::kIpv4;
  const std::size_t declared = is_ipv4 ? header_at<Ipv4Header>(ip).total_length.value()
                                       : header_at<Ipv6Header>(ip).payload_length.value();
  if (declared == 0) return wire_length;
  return layout.network_offset + (is_ipv4 ? 0 : sizeof(Ipv6Header)) + declared;
}

// Which datagram a fragment is of, and which of its bytes it has.
struct FragmentPlace {
  std::uint32_t id;
  std::uint32_t offset;
  std::uint32_t size;     // As sent.
  std::uint32_t start;    // Of those bytes in the frame.
  std::uint8_t protocol;  // Of the header that the datagram's bytes begin with.
  bool is_last;
};

// For an IP packet that is not Fragment::kWhole.
FragmentPlace place_of_fragment(std::span<const std::uint8_t> frame, const Layout& layout);

}  // namespace flowshift
