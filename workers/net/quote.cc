#include "workers/net/quote.h"

#include <algorithm>

#include "workers/net/flow_key.h"

namespace flowshift {
namespace {

constexpr std::uint8_t kUnreachable = 3;
constexpr std::uint8_t kTimeExceeded = 11;
constexpr std::uint8_t kParameterProblem = 12;
constexpr std::uint8_t kFirstInformationalV6 = 128;  // RFC 4443, section 2.1.

bool goes_to_sender(const std::uint8_t* frame, const Layout& layout, const Quote& quote) {
  const std::uint8_t* quoted = quote.bytes.data();
  return layout.network == Network::kIpv4
             ? tuple4_of(frame, layout).destination == tuple4_of(quoted, quote.layout).source
             : tuple6_of(frame, layout).destination == tuple6_of(quoted, quote.layout).source;
}

}  // namespace

bool is_icmp_error(std::span<const std::uint8_t> frame, const Layout& layout) {
  if (layout.fragment == Fragment::kLater || layout.transport_offset >= frame.size()) return false;
  const std::uint8_t type = frame[layout.transport_offset];
  if (layout.network == Network::kIpv6) {
    return layout.protocol == protocol::kIcmpv6 && type < kFirstInformationalV6;
  }
  return layout.protocol == protocol::kIcmp &&
         (type == kUnreachable || type == kTimeExceeded || type == kParameterProblem);
}

std::optional<Quote> quote_of(std::span<std::uint8_t> frame, const Layout& layout) {
  if (layout.fragment != Fragment::kWhole || !is_icmp_error(frame, layout)) return std::nullopt;
  const std::size_t start = layout.transport_offset + sizeof(IcmpHeader);
  const std::size_t end =
      std::min(frame.size(), end_of_datagram(frame.data(), layout, frame.size()));
  if (start >= end) return std::nullopt;

  Quote quote{.bytes = frame.subspan(start, end - start)};
  const Layout& quoted = quote.layout = parse_datagram(quote.bytes, layout.network);
  const bool needs_ports = quoted.protocol == protocol::kTcp || quoted.protocol == protocol::kUdp ||
                           quoted.protocol == layout.protocol;
  if (quoted.network != layout.network || quoted.fragment == Fragment::kLater ||
      (needs_ports && !quoted.has_ports) || !goes_to_sender(frame.data(), layout, quote)) {
    return std::nullopt;
  }
  return quote;
}

}  // namespace flowshift
