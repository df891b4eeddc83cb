// What the XDP program shares with the worker. Numbers are in the host's byte order.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "workers/host/smart_nic.h"
#include "workers/net/headers.h"

namespace flowshift::xdp {

// The program puts it before every frame that it passes, so bytes from the wire cannot pose as one.
// To the kernel it is an Ethernet header of a protocol that nobody speaks.
struct Shim {
  static constexpr Be16 kEtherType{0x88b5};  // IEEE 802's, for local experiments.

  std::uint32_t tag;
  std::array<std::uint32_t, 2> unused;
  Be16 type;
  Be16 queue;
};
static_assert(sizeof(Shim) == 16);

// The value of a NicKey.
struct Entry {
  static constexpr std::uint32_t kTagOnly = 0x7fff'ffff;

  std::uint32_t tag;
  std::uint32_t counter;  // Or kTagOnly.
  Tuple4 rewritten;
  // Ones' complement sums, for what the rewrite changes.
  std::uint16_t ip_change;
  std::uint16_t transport_change;
  // For a routed hop: two interface indices, and the frame's new addresses.
  std::uint32_t entry;
  std::uint32_t exit;
  std::array<std::uint8_t, 12> ethernet;
  std::uint32_t seal;
};

// The kernel may reuse a hash map's memory while a program still reads it. So the program copies an
// entry, and trusts the copy only if this agrees with it.
constexpr int kSealShift = 2;
inline std::uint32_t seal_of(const NicKey& key, const Entry& entry) {
  std::uint64_t sum = 0;
  const auto add = [&](std::span<const std::uint32_t> words) {
    for (const std::uint32_t word : words) sum = sum << unsigned{kSealShift} ^ word;
  };
  add(std::bit_cast<std::array<std::uint32_t, sizeof(key) / 4>>(key));
  const auto words = std::bit_cast<std::array<std::uint32_t, sizeof(entry) / 4>>(entry);
  add(std::span(words).first(words.size() - 1));
  return static_cast<std::uint32_t>(sum ^ sum >> 32U);
}

}  // namespace flowshift::xdp
