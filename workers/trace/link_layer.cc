#include "workers/trace/link_layer.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <limits>

#include "workers/trace/byte_order.h"

namespace flowshift {
namespace {

using Bytes = std::span<const std::uint8_t>;
using Payload = LinkLayer::Payload;
using Decoder = Payload (*)(Bytes);

constexpr std::uint16_t kIpv4 = 0x0800;
constexpr std::uint16_t kIpv6 = 0x86dd;
constexpr std::uint16_t kMplsUnicast = 0x8847;
constexpr std::uint16_t kMplsMulticast = 0x8848;
constexpr std::uint16_t kLowestEtherType = 0x0600;  // Anything lower would be read as a length.

// Destination and source, both locally administered.
constexpr std::array<std::uint8_t, 12> kAddresses = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
constexpr std::size_t kEthernetHeaderBytes = kAddresses.size() + 2;

Payload decode_raw_ip(Bytes packet) {
  const unsigned version = packet.empty() ? 0 : packet[0] >> 4U;
  if (version == 4) return {.ether_type = kIpv4};
  if (version == 6) return {.ether_type = kIpv6};
  return {};
}

// A header of fixed size that holds an EtherType.
template <std::size_t HeaderBytes, std::size_t TypeOffset>
Payload decode_typed_header(Bytes packet) {
  if (packet.size() < HeaderBytes) return {.offset = HeaderBytes};
  const auto type = read_integer<std::uint16_t>(packet, TypeOffset, std::endian::big);
  return {.offset = HeaderBytes, .ether_type = type >= kLowestEtherType ? type : kOpaqueEtherType};
}

constexpr Decoder kDecodeCiscoHdlc = decode_typed_header<4, 2>;
constexpr Decoder kDecodeLinuxCooked1 = decode_typed_header<16, 14>;
constexpr Decoder kDecodeLinuxCooked2 = decode_typed_header<20, 0>;

// Cisco HDLC begins with one of two addresses, and PPP with neither.
bool is_cisco_hdlc(Bytes packet) {
  return !packet.empty() && (packet[0] == 0x0f || packet[0] == 0x8f);
}

Payload decode_loopback(Bytes packet) {
  constexpr std::size_t kHeaderBytes = 4;
  if (packet.size() < kHeaderBytes) return {.offset = kHeaderBytes};
  // The address family is in the byte order of the capturing machine, which need not be the file's.
  switch (std::min(read_integer<std::uint32_t>(packet, 0, std::endian::little),
                   read_integer<std::uint32_t>(packet, 0, std::endian::big))) {
    case 2:
      return {.offset = kHeaderBytes, .ether_type = kIpv4};
    case 10:  // Linux
    case 24:  // NetBSD, OpenBSD
    case 28:  // FreeBSD
    case 30:  // macOS
      return {.offset = kHeaderBytes, .ether_type = kIpv6};
    default:
      // Some systems write a serial line's packets under this link type.
      return is_cisco_hdlc(packet) ? kDecodeCiscoHdlc(packet) : Payload{.offset = kHeaderBytes};
  }
}

std::uint16_t ether_type_of_ppp_protocol(std::uint16_t protocol) {
  switch (protocol) {
    case 0x0021:
      return kIpv4;
    case 0x0057:
      return kIpv6;
    case 0x0281:
      return kMplsUnicast;
    case 0x0283:
      return kMplsMulticast;
    default:
      return kOpaqueEtherType;
  }
}

Payload decode_ppp(Bytes packet) {
  // The address and control bytes are optional (RFC 1662, 3.2).
  const std::size_t start = packet.size() >= 2 && packet[0] == 0xff && packet[1] == 0x03 ? 2 : 0;
  // An odd first byte is a protocol number compressed to that byte (RFC 1661, 6.5).
  if (packet.size() > start && packet[start] % 2 == 1)
    return {.offset = start + 1, .ether_type = ether_type_of_ppp_protocol(packet[start])};
  if (packet.size() < start + 2) return {.offset = start + 2};
  const auto protocol = read_integer<std::uint16_t>(packet, start, std::endian::big);
  return {.offset = start + 2, .ether_type = ether_type_of_ppp_protocol(protocol)};
}

Payload decode_serial(Bytes packet) {
  return is_cisco_hdlc(packet) ? kDecodeCiscoHdlc(packet) : decode_ppp(packet);
}

Decoder decoder_for(std::uint16_t link_type) {
  switch (link_type) {
    case 0:    // NULL
    case 108:  // LOOP
      return decode_loopback;
    case 9:  // PPP
      return decode_ppp;
    case 50:  // PPP_HDLC
      return decode_serial;
    case 12:   // RAW, as most systems once wrote it
    case 14:   // RAW, as OpenBSD did
    case 101:  // RAW
    case 228:  // IPV4
    case 229:  // IPV6
      return decode_raw_ip;
    case 104:
      return kDecodeCiscoHdlc;
    case 113:
      return kDecodeLinuxCooked1;
    case 276:
      return kDecodeLinuxCooked2;
    default:
      return nullptr;
  }
}

}  // namespace

LinkLayer::LinkLayer(std::uint16_t link_type)
    : link_type_(link_type), decode_(decoder_for(link_type)) {}

std::string LinkLayer::why_unsupported() const {
  const char* name = pcap_datalink_val_to_name(link_type_);
  return fmt::format(
      "unsupported link type {}{}; use Ethernet, raw IP, Linux cooked, loopback, PPP or Cisco HDLC",
      link_type_, name != nullptr ? fmt::format(" ({})", name) : "");
}

void LinkLayer::replace_header(Record& record, std::vector<std::uint8_t>& scratch) const {
  const auto [offset, ether_type] = decode_(record.frame);
  // The capture may have cut the packet inside its link header.
  const Bytes payload = record.frame.subspan(std::min(offset, record.frame.size()));
  const std::size_t wire_payload = std::max<std::size_t>(record.wire_length, offset) - offset;

  const std::size_t frame_bytes = kEthernetHeaderBytes + payload.size();
  if (scratch.size() < frame_bytes) scratch.resize(frame_bytes);
  std::ranges::copy(kAddresses, scratch.begin());
  write_integer(scratch, kAddresses.size(), ether_type, std::endian::big);
  std::ranges::copy(payload, scratch.begin() + kEthernetHeaderBytes);

  record.frame = {scratch.data(), frame_bytes};
  record.wire_length = std::min<std::size_t>(kEthernetHeaderBytes + wire_payload,
                                             std::numeric_limits<std::uint32_t>::max());
}

}  // namespace flowshift
