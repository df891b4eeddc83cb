// Rewrites for both versions of IP. An endpoint's port of 0 matches any port, and keeps it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "modules/rewrite_error.h"
#include "workers/net/address.h"
#include "workers/net/flow_key.h"

namespace flowshift::loadbalancer {

template <End kEnd, typename Address>
bool is_at(const Tuple<Address>& tuple, const Endpoint<Address>& endpoint) {
  return end_of<kEnd>(tuple) == endpoint.address &&
         (endpoint.port == end_of<kEnd>(tuple.ports) || endpoint.port == Be16{0});
}

template <End kEnd>
Be16 port_for(const Layout& layout, Be16 wanted) {
  return wanted == Be16{0} ? end_of<kEnd>(layout.ports) : wanted;
}

// Returns the change to the pseudo-header's sum.
inline Checksum replace_address(Ipv6Address& field, const Ipv6Address& address) {
  return Checksum().replace(std::exchange(field, address), address);
}

// These three are for TCP and UDP.
template <End kEnd, typename Address>
void translate(Tuple<Address>& tuple, const Endpoint<Address>& to) {
  end_of<kEnd>(tuple) = to.address;
  if (to.port != Be16{0}) end_of<kEnd>(tuple.ports) = to.port;
}

template <End kEnd>
void translate(std::span<std::uint8_t> frame, Layout& layout, const Endpoint4& to) {
  rewrite_endpoint<kEnd>(frame, layout, to.address, port_for<kEnd>(layout, to.port));
}

template <End kEnd>
void translate(std::span<std::uint8_t> frame, Layout& layout, const Endpoint6& to) {
  auto& ip = header_at<Ipv6Header>(&frame[layout.network_offset]);
  const Checksum change = replace_address(end_of<kEnd>(ip), to.address);
  rewrite_port<kEnd>(frame, layout, port_for<kEnd>(layout, to.port), change);
}

// These two do to an error what translate<kEnd>() does to the packets that travel with it. The
// packet that it quotes went the opposite way.
template <End kEnd>
void translate_error(std::span<std::uint8_t> frame, Layout& layout, Quote& quote,
                     const Endpoint4& to) {
  rewrite_error<kEnd>(frame, layout, quote, to.address,
                      port_for<opposite(kEnd)>(quote.layout, to.port));
}

template <End kEnd>
void translate_error(std::span<std::uint8_t> frame, Layout& layout, Quote& quote,
                     const Endpoint6& to) {
  Ipv6Address& own = end_of<kEnd>(header_at<Ipv6Header>(&frame[layout.network_offset]));
  const bool is_that_end = own == end_of<opposite(kEnd)>(header_at<Ipv6Header>(quote.bytes.data()));
  Checksum change = is_that_end ? replace_address(own, to.address) : Checksum();

  const std::span headers = quote.bytes.first(
      std::min(quote.bytes.size(), quote.layout.transport_offset + sizeof(TcpHeader)));
  const Be16 before = Checksum().add(headers).field();
  translate<opposite(kEnd)>(quote.bytes, quote.layout, to);
  // A field is the complement of its sum, so the two change places.
  change.replace(Checksum().add(headers).field(), before);
  auto& icmp = header_at<IcmpHeader>(&frame[layout.transport_offset]);
  icmp.checksum = change.applied_to(icmp.checksum);
}

}  // namespace flowshift::loadbalancer
