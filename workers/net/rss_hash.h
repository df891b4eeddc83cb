// The low half of the hash that a NIC gives a frame. workers/bpf/steering.bpf.c is the same.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "workers/net/headers.h"
#include "workers/net/toeplitz.h"

namespace flowshift {
namespace detail {

template <typename Header>
std::uint16_t rss_hash_of(std::span<const std::uint8_t> packet) {
  if (packet.size() < sizeof(Header)) return 0;
  const auto& ip = header_at<Header>(packet.data());
  std::size_t ports_offset = sizeof(Header);
  std::uint8_t next = 0;
  if constexpr (std::is_same_v<Header, Ipv6Header>) {
    next = ip.next_header;
  } else if ((ip.fragment.value() & Ipv4Header::kFragmentBits) == 0) {
    next = ip.protocol;
    ports_offset = ip.header_length();
  }
  Tuple<decltype(Header::source)> tuple{.source = ip.source, .destination = ip.destination};
  if ((next == protocol::kTcp || next == protocol::kUdp) &&
      ports_offset + sizeof(Ports) <= packet.size()) {
    tuple.ports = header_at<Ports>(&packet[ports_offset]);
  }
  return toeplitz::hash(tuple);
}

}  // namespace detail

// Of the addresses, and of the ports of whole TCP and UDP packets. 0 unless IP follows at once.
inline std::uint16_t rss_hash(std::span<const std::uint8_t> frame) {
  if (frame.size() < sizeof(EthernetHeader)) return 0;
  const auto packet = frame.subspan(sizeof(EthernetHeader));
  switch (header_at<EthernetHeader>(frame.data()).type.value()) {
    case ether_type::kIpv4:
      return detail::rss_hash_of<Ipv4Header>(packet);
    case ether_type::kIpv6:
      return detail::rss_hash_of<Ipv6Header>(packet);
    default:
      return 0;
  }
}

inline std::uint16_t rss_hash_behind_tags(std::span<const std::uint8_t> frame) {
  while (frame.size() >= sizeof(EthernetHeader) + kVlanTagBytes) {
    const std::uint16_t type = header_at<EthernetHeader>(frame.data()).type.value();
    if (type != ether_type::kVlan && type != ether_type::kQinQ) break;
    frame = frame.subspan(kVlanTagBytes);
  }
  return rss_hash(frame);
}

}  // namespace flowshift
