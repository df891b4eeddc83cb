#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "workers/net/flow_key.h"
#include "workers/nf/packet.h"

namespace flowshift {

// An IP packet as filters see it. A pcap filter looks for each header at a fixed place, so this has
// no VLAN tags, MPLS labels, PPPoE or IPv6 extension headers. The packet itself is never changed.
class PlainFrame {
 public:
  static constexpr std::size_t kNetworkOffset = sizeof(EthernetHeader);

  enum class Link : std::uint8_t { kPlain, kKept };

  explicit PlainFrame(const Packet& packet, Link link = Link::kPlain)
      : layout_(packet.layout),
        link_bytes_(link == Link::kKept ? layout_.network_offset : kNetworkOffset),
        bytes_(packet.frame()),
        wire_length_(packet.wire_length) {
    if (removed_bytes() != 0) copy_plainly(packet);
    if (link == Link::kPlain) bytes_ = bytes_.first(std::min(bytes_.size(), kMostSeen));
  }

  // The same with other addresses and ports.
  template <typename Address>
  PlainFrame(const Packet& packet, const Tuple<Address>& tuple) : layout_(packet.layout) {
    using Header = IpHeaderFor<Address>;
    copy_plainly(packet);
    auto& ip = header_at<Header>(&copy_[kNetworkOffset]);
    ip.source = tuple.source;
    ip.destination = tuple.destination;
    if (layout_.has_ports &&
        (layout_.protocol == protocol::kTcp || layout_.protocol == protocol::kUdp)) {
      header_at<Ports>(&copy_[layout_.transport_offset - removed_bytes()]) = tuple.ports;
    }
  }

  PlainFrame(const PlainFrame&) = delete;
  PlainFrame& operator=(const PlainFrame&) = delete;

  // At least the Ethernet header and the fixed IP header.
  std::span<const std::uint8_t> bytes() const { return bytes_; }
  std::uint32_t wire_length() const { return wire_length_; }

 private:
  static constexpr std::size_t kMostSeen = 2048;

  bool is_ipv6() const { return layout_.network == Network::kIpv6; }
  bool is_later_fragment() const { return layout_.fragment == Fragment::kLater; }

  // A later fragment keeps its fragment header, or its data would be read as ports.
  std::size_t extension_bytes() const {
    if (!is_ipv6()) return 0;
    return layout_.transport_offset - layout_.network_offset - sizeof(Ipv6Header) -
           (is_later_fragment() ? sizeof(Ipv6FragmentHeader) : 0);
  }
  std::size_t removed_bytes() const {
    return layout_.network_offset - link_bytes_ + extension_bytes();
  }

  void copy_plainly(const Packet& packet) {
    const std::size_t header = is_ipv6() ? sizeof(Ipv6Header) : sizeof(Ipv4Header);
    const std::size_t start = link_bytes_ + header;
    const auto rest =
        packet.frame().subspan(std::min<std::size_t>(start + removed_bytes(), packet.length));
    bytes_ = {copy_.data(), std::min(start + rest.size(), kMostSeen)};
    wire_length_ = less(packet.wire_length, removed_bytes());

    std::copy_n(packet.data, link_bytes_, copy_.data());
    std::copy_n(packet.data + layout_.network_offset, header, &copy_[link_bytes_]);
    std::copy_n(rest.data(), bytes_.size() - start, &copy_[start]);
    if (link_bytes_ == kNetworkOffset) {
      header_at<EthernetHeader>(copy_.data()).type =
          Be16{is_ipv6() ? ether_type::kIpv6 : ether_type::kIpv4};
    }
    if (extension_bytes() == 0) return;
    auto& ip = header_at<Ipv6Header>(&copy_[link_bytes_]);
    ip.next_header = is_later_fragment() ? protocol::kFragment : layout_.protocol;
    ip.payload_length = Be16{less(ip.payload_length.value(), extension_bytes())};
  }

  // Lengths in headers and captures may be too small.
  template <typename Length>
  static Length less(Length length, std::size_t by) {
    return static_cast<Length>(length - std::min<std::size_t>(length, by));
  }

  Layout layout_;
  std::size_t link_bytes_ = kNetworkOffset;
  std::span<const std::uint8_t> bytes_;
  std::uint32_t wire_length_ = 0;
  std::array<std::uint8_t, kMostSeen> copy_;
};

}  // namespace flowshift
