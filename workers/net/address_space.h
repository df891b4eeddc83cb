// Two packets with the same addresses and ports are of one flow only if they are in one address
// space. MPLS labels are no part of it, since each direction has its own.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string>

namespace flowshift {

struct AddressSpace {
  static constexpr std::size_t kPorts = 16;

  std::uint16_t outer_vlan : 12;  // Each is 0 if the frame has no such tag.
  std::uint16_t port : 4;         // The lowest of the ports that share the space.
  std::uint16_t inner_vlan : 12;
  std::uint16_t has_more_tags : 1;  // They are folded into `session`.
  std::uint16_t is_unknown : 1;     // For a flow from a state file that does not tell.
  std::uint16_t is_reflected : 1;   // See Inside::is_reflected().
  std::uint16_t unused : 1;
  std::uint16_t session;  // PPPoE's, or 0.

  // What a frame's VLAN tags and PPPoE header say. The port is 0.
  static AddressSpace of(std::span<const std::uint8_t> frame);
  static constexpr AddressSpace unknown() { return {.is_unknown = 1}; }

  // All 48 bits, as one word.
  std::uint64_t bits() const {
    const auto words = std::bit_cast<std::array<std::uint16_t, 3>>(*this);
    return words[0] | std::uint64_t{words[1]} << 16U | std::uint64_t{words[2]} << 32U;
  }
  friend bool operator==(AddressSpace a, AddressSpace b) { return a.bits() == b.bits(); }

  // "7" or "100.7", or empty without a tag.
  std::string vlan_text() const;
  std::uint16_t pppoe_session() const { return has_more_tags != 0 ? 0 : session; }
};

}  // namespace flowshift
