// Finds the headers in a frame. Nothing here reads past the captured bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "workers/trace/byte_order.h"
#include "workers/trace/record.h"

namespace flowshift::verify {

using Bytes = std::span<const std::uint8_t>;

constexpr std::size_t kMacBytes = 6;
constexpr std::size_t kEtherTypeAt = 2 * kMacBytes;

constexpr std::uint8_t kIcmp = 1;
constexpr std::uint8_t kTcp = 6;
constexpr std::uint8_t kUdp = 17;
constexpr std::uint8_t kIcmpv6 = 58;

inline std::uint16_t word_at(Bytes bytes, std::size_t offset) {
  return read_integer<std::uint16_t>(bytes, offset, std::endian::big);
}

enum class Network : std::uint8_t { kOther, kIpv4, kIpv6 };

// What a frame carries, without link headers and padding.
struct Datagram {
  Bytes bytes;             // As far as they were captured; of IP, at least the fixed header.
  std::size_t length = 0;  // On the wire.
  Bytes tags;              // From the frame's EtherType up to its outermost datagram.
  std::uint16_t ether_type = 0;
  Network network = Network::kOther;
  bool tagged = false;
  bool tunnelled = false;

  // The rest is for IP only.
  std::uint8_t protocol = 0;
  Bytes addresses;  // Source, then destination.
  Bytes transport;  // Empty in a later fragment.
  bool first_fragment = false;
  bool later_fragment = false;
  std::uint32_t fragment_id = 0;

  std::size_t offset_of(Bytes part) const { return part.data() - bytes.data(); }
};

Datagram outer_datagram(const Record& record);

// The same, or what it carries if it is a GRE packet.
Datagram inner_datagram(const Record& record);

// Its VLAN identifiers and PPPoE session, as one number. 0 if it has none.
std::uint64_t address_space_of(const Datagram& datagram);

// The start of the packet that an ICMP error is about (RFC 792). Nothing for any other datagram.
std::optional<Datagram> quoted_datagram(const Datagram& datagram);

// Where the checksum lies in `transport`. Nothing if it is of an unknown kind or was not captured.
inline std::optional<std::size_t> transport_checksum_at(const Datagram& datagram) {
  std::size_t offset = 0;
  if (datagram.protocol == kTcp) offset = 16;
  if (datagram.protocol == kUdp) offset = 6;
  if (datagram.protocol == kIcmp || datagram.protocol == kIcmpv6) offset = 2;
  if (offset == 0 || datagram.transport.size() < offset + 2) return std::nullopt;
  return offset;
}

// The Internet checksum's sum (RFC 1071) of whole words, with its two zeros made one.
inline std::uint32_t ones_complement_sum(Bytes bytes, std::uint32_t start = 0) {
  std::uint64_t sum = start;
  for (std::size_t at = 0; at + 2 <= bytes.size(); at += 2) sum += word_at(bytes, at);
  return sum % 0xffff;
}

}  // namespace flowshift::verify
