// Protocol headers as they lie on the wire.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "workers/net/big_endian.h"

namespace flowshift {

namespace ether_type {
constexpr std::uint16_t kIpv4 = 0x0800;
constexpr std::uint16_t kArp = 0x0806;
constexpr std::uint16_t kVlan = 0x8100;
constexpr std::uint16_t kIpv6 = 0x86dd;
constexpr std::uint16_t kMpls = 0x8847;
constexpr std::uint16_t kMplsMulticast = 0x8848;
constexpr std::uint16_t kPppoeSession = 0x8864;
constexpr std::uint16_t kQinQ = 0x88a8;
constexpr std::uint16_t kLegacyQinQ = 0x9100;
}  // namespace ether_type

namespace protocol {
constexpr std::uint8_t kHopByHop = 0;
constexpr std::uint8_t kIcmp = 1;
constexpr std::uint8_t kTcp = 6;
constexpr std::uint8_t kUdp = 17;
constexpr std::uint8_t kRouting = 43;
constexpr std::uint8_t kFragment = 44;
constexpr std::uint8_t kGre = 47;
constexpr std::uint8_t kEsp = 50;
constexpr std::uint8_t kAuthentication = 51;
constexpr std::uint8_t kIcmpv6 = 58;
constexpr std::uint8_t kDestinationOptions = 60;
constexpr std::uint8_t kSctp = 132;
}  // namespace protocol

using MacAddress = std::array<std::uint8_t, 6>;
constexpr MacAddress kBroadcast{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
constexpr bool is_group(const MacAddress& mac) { return (mac[0] & 1U) != 0; }

struct EthernetHeader {
  MacAddress destination;
  MacAddress source;
  Be16 type;
};

constexpr std::size_t kVlanTagBytes = 4;

// For IPv4 over Ethernet.
struct ArpHeader {
  static constexpr std::array<std::uint8_t, 6> kFormat{0, 1, 8, 0, 6, 4};
  static constexpr Be16 kRequest{1};
  static constexpr Be16 kReply{2};

  std::array<std::uint8_t, 6> format;
  Be16 operation;
  MacAddress sender_mac;
  Be32 sender;
  MacAddress target_mac;
  Be32 target;

  ArpHeader reply_from(const MacAddress& mac) const {
    return {.format = kFormat,
            .operation = kReply,
            .sender_mac = mac,
            .sender = target,
            .target_mac = sender_mac,
            .target = sender};
  }
};

struct Ipv4Header {
  static constexpr std::uint16_t kDontFragment = 0x4000;
  static constexpr std::uint16_t kMoreFragments = 0x2000;
  static constexpr std::uint16_t kOffsetMask = 0x1fff;
  static constexpr std::uint16_t kFragmentBits = unsigned{kMoreFragments} | kOffsetMask;

  std::uint8_t version_and_length;
  std::uint8_t type_of_service;
  Be16 total_length;
  Be16 id;
  Be16 fragment;
  std::uint8_t time_to_live;
  std::uint8_t protocol;
  Be16 checksum;
  Be32 source;
  Be32 destination;

  std::size_t header_length() const { return std::size_t{version_and_length & 0x0fU} * 4; }
};

struct Ipv6Address {
  Be64 high;
  Be64 low;

  friend bool operator==(const Ipv6Address&, const Ipv6Address&) = default;
};

struct Ipv6Header {
  Be32 version_class_and_label;
  Be16 payload_length;
  std::uint8_t next_header;
  std::uint8_t hop_limit;
  Ipv6Address source;
  Ipv6Address destination;
};

struct Ipv6FragmentHeader {
  static constexpr std::uint16_t kMoreFragments = 0x0001;
  static constexpr std::uint16_t kOffsetMask = 0xfff8;

  std::uint8_t next_header;
  std::uint8_t reserved;
  Be16 fragment;
  Be32 id;
};

// How TCP and UDP headers begin.
struct Ports {
  Be16 source;
  Be16 destination;
};

struct TcpHeader {
  static constexpr std::uint8_t kFin = 0x01;
  static constexpr std::uint8_t kSyn = 0x02;
  static constexpr std::uint8_t kRst = 0x04;
  static constexpr std::uint8_t kPsh = 0x08;
  static constexpr std::uint8_t kAck = 0x10;
  static constexpr std::uint8_t kCwr = 0x80;

  Ports ports;
  Be32 sequence;
  Be32 acknowledgement;
  std::uint8_t data_offset;
  std::uint8_t flags;
  Be16 window;
  Be16 checksum;
  Be16 urgent_pointer;

  std::size_t header_length() const { return std::size_t{data_offset & 0xf0U} / 4; }
};

struct UdpHeader {
  Ports ports;
  Be16 length;
  Be16 checksum;
};

// ICMP and ICMPv6. `id` and `sequence` mean that only in echo messages.
struct IcmpHeader {
  static constexpr std::uint8_t kEchoReply = 0;
  static constexpr std::uint8_t kEchoRequest = 8;
  static constexpr std::uint8_t kEchoRequestV6 = 128;
  static constexpr std::uint8_t kEchoReplyV6 = 129;

  std::uint8_t type;
  std::uint8_t code;
  Be16 checksum;
  Be16 id;
  Be16 sequence;
};

// The caller has checked that the bytes are there.
template <typename Header>
Header& header_at(std::uint8_t* bytes) {
  static_assert(alignof(Header) == 1);
  return *reinterpret_cast<Header*>(bytes);
}

template <typename Header>
const Header& header_at(const std::uint8_t* bytes) {
  static_assert(alignof(Header) == 1);
  return *reinterpret_cast<const Header*>(bytes);
}

}  // namespace flowshift
