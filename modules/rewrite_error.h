// Changes one end of an ICMP error over IPv4, in its own header and in the packet that it quotes.
// All four checksums are updated, not recomputed, so that this works on truncated captures.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/net/quote.h"
#include "workers/net/rewrite.h"

namespace flowshift {

constexpr End opposite(End end) { return end == End::kSource ? End::kDestination : End::kSource; }

// Does to an error what rewrite_endpoint<kEnd>() does to the packets that travel with it. The
// quoted packet went the other way, so its other end changes. The error's own address changes only
// if it was that end's, so a router on the path keeps its own. `quote` is from quote_of(), and
// stays true.
template <End kEnd>
void rewrite_error(std::span<std::uint8_t> frame, Layout& layout, Quote& quote, Be32 address,
                   Be16 port) {
  constexpr End kQuotedEnd = opposite(kEnd);
  const auto& ip = header_at<Ipv4Header>(&frame[layout.network_offset]);
  const auto& quoted = header_at<Ipv4Header>(quote.bytes.data());
  if (kEnd == End::kDestination || ip.source == quoted.destination) {
    rewrite_endpoint<kEnd>(frame, layout, address, Be16{0});
  }

  const std::span headers = quote.bytes.first(
      std::min(quote.bytes.size(), quote.layout.transport_offset + sizeof(TcpHeader)));
  const Be16 old_field = Checksum().add(headers).field();
  rewrite_endpoint<kQuotedEnd>(quote.bytes, quote.layout, address, port);
  const Be16 new_field = Checksum().add(headers).field();
  // A field is the complement of its sum, so the two change places.
  auto& icmp = header_at<IcmpHeader>(&frame[layout.transport_offset]);
  icmp.checksum = Checksum().replace(new_field, old_field).applied_to(icmp.checksum);
}

}  // namespace flowshift
