// Checksums that a sender left to its device. The field then holds the pseudo-header's sum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/net/checksum.h"

namespace flowshift {

// Of an IP header with its extensions, for a transport header and payload of `length` bytes.
Checksum pseudo_header(std::span<const std::uint8_t> ip, std::uint8_t protocol, std::size_t length);

inline Be16 unfinished_field(const Checksum& pseudo) {
  return Be16{static_cast<std::uint16_t>(~unsigned{pseudo.field().value()})};
}

// To UDP, zero means that there is no checksum.
inline Be16 never_zero(Be16 field) { return field == Be16{0} ? Be16{0xffff} : field; }

// The checksum covers the frame from `start`, and lies `offset` further on. Bounds are checked.
void finish_checksum(std::span<std::uint8_t> frame, std::size_t start, std::size_t offset);

// For XDP, which does not say which frames need it. It looks inside one tunnel too. A right
// checksum that only looks unfinished comes out the same.
void finish_checksum_if_unfinished(std::span<std::uint8_t> frame);

}  // namespace flowshift
