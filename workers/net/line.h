// A subscriber's line. On the access side two VLAN tags name it, and on the network side the key of
// a GRE tunnel (RFC 2890).
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "workers/net/headers.h"
#include "workers/net/parser.h"

namespace flowshift {

struct LineId {
  static constexpr unsigned kTagBits = 12;
  static constexpr std::uint16_t kTagMask = (1U << kTagBits) - 1;
  // IEEE 802.1Q reserves the others.
  static constexpr std::uint16_t kLowestTag = 1;
  static constexpr std::uint16_t kHighestTag = kTagMask - 1;

  std::uint16_t outer;
  std::uint16_t inner;

  // The one line for all tags and keys that no subscriber can have.
  static constexpr LineId nobody() { return {.outer = kTagMask, .inner = kTagMask}; }
  static constexpr LineId of_key(std::uint32_t key) {
    if (key == 0 || key >> 2 * kTagBits != 0) return nobody();
    return {.outer = static_cast<std::uint16_t>(key >> kTagBits),
            .inner = static_cast<std::uint16_t>(key & kTagMask)};
  }
  // Nothing, unless a subscriber can have that tag.
  static std::optional<std::uint16_t> tag_in(std::string_view digits) {
    std::uint16_t tag = 0;
    const bool is_number = std::from_chars(digits.begin(), digits.end(), tag).ptr == digits.end();
    return is_number && tag >= kLowestTag && tag <= kHighestTag ? std::optional(tag) : std::nullopt;
  }

  constexpr std::uint32_t key() const { return std::uint32_t{outer} << kTagBits | inner; }
  std::string text() const { return std::to_string(outer) + '.' + std::to_string(inner); }
};

struct VlanTag {
  Be16 type;
  Be16 control;

  bool is_valid() const {
    return type == Be16{ether_type::kQinQ} || type == Be16{ether_type::kVlan} ||
           type == Be16{ether_type::kLegacyQinQ};
  }
  std::uint32_t id() const { return control.value() & LineId::kTagMask; }
};

struct TaggedHeader {
  MacAddress destination;
  MacAddress source;
  VlanTag outer;
  VlanTag inner;
  Be16 type;
};

struct TunnelHeader {
  static constexpr std::uint16_t kKeyOnly = 0x2000;

  EthernetHeader ethernet;
  Ipv4Header ip;
  Be16 gre_flags;
  Be16 type;
  Be32 key;
};

// Null unless the frame has two tags.
inline const TaggedHeader* tagged_header(std::span<const std::uint8_t> frame) {
  if (frame.size() < sizeof(TaggedHeader)) return nullptr;
  const auto& header = header_at<TaggedHeader>(frame.data());
  return header.outer.is_valid() && header.inner.is_valid() ? &header : nullptr;
}

// Null unless it is a whole datagram without options, and its GRE header has just a key.
inline const TunnelHeader* tunnel_header(std::span<const std::uint8_t> frame) {
  if (frame.size() < sizeof(TunnelHeader)) return nullptr;
  const auto& header = header_at<TunnelHeader>(frame.data());
  const bool is_whole = (header.ip.fragment.value() & Ipv4Header::kFragmentBits) == 0;
  const bool matches = header.ethernet.type == Be16{ether_type::kIpv4} &&
                       header.ip.version_and_length == 0x45 && is_whole &&
                       header.ip.protocol == protocol::kGre &&
                       header.gre_flags == Be16{TunnelHeader::kKeyOnly};
  return matches ? &header : nullptr;
}

// What a frame of Network::kLine carries, behind its tags or inside its tunnel.
struct LinePayload {
  LinePayload(std::span<std::uint8_t> frame, std::uint32_t frame_on_wire, const Layout& layout)
      : captured(frame.subspan(layout.network_offset)),
        wire_length(std::max<std::uint32_t>(frame_on_wire, frame.size()) - layout.network_offset),
        is_tunnelled(layout.network_offset == sizeof(TunnelHeader)),
        type(is_tunnelled ? header_at<TunnelHeader>(frame.data()).type
                          : header_at<TaggedHeader>(frame.data()).type) {}

  // Null unless it is of that type, and has the header's bytes.
  template <typename Header>
  Header* as(std::uint16_t wanted) const {
    const bool is_there = type == Be16{wanted} && captured.size() >= sizeof(Header);
    return is_there ? &header_at<Header>(captured.data()) : nullptr;
  }

  std::span<std::uint8_t> captured;
  std::uint32_t wire_length;
  bool is_tunnelled;
  Be16 type;
};

}  // namespace flowshift
