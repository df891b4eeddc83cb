// The packet that an ICMP or ICMPv6 error is about.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "workers/net/parser.h"

namespace flowshift {

// Its bytes begin at the IP header, and run to the end of the error as captured.
struct Quote {
  std::span<std::uint8_t> bytes;
  Layout layout;
};

// Whether an IP packet says that another was not delivered. A redirect does not.
bool is_icmp_error(std::span<const std::uint8_t> frame, const Layout& layout);

// Nothing unless the packet is such an error, addressed to the sender of what it quotes, with
// enough of that to tell its flow.
std::optional<Quote> quote_of(std::span<std::uint8_t> frame, const Layout& layout);

}  // namespace flowshift
