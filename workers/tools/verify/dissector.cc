#include "workers/tools/verify/dissector.h"

#include <algorithm>
#include <utility>

namespace flowshift::verify {
namespace {

constexpr std::uint8_t kDccp = 33;
constexpr std::uint8_t kSctp = 132;
constexpr std::uint8_t kUdpLite = 136;

// Each is empty if the packet has no such field.
struct PortFields {
  Bytes source;
  Bytes destination;
};

PortFields own_port_fields(const Datagram& datagram) {
  const Bytes header = datagram.transport;
  switch (datagram.protocol) {
    case kTcp:
    case kUdp:
    case kDccp:
    case kSctp:
    case kUdpLite:
      if (header.size() < 4) return {};
      return {.source = header.first(2), .destination = header.subspan(2, 2)};
    case kIcmp:
    case kIcmpv6: {
      if (header.size() < 6) return {};
      const bool ipv6 = datagram.protocol == kIcmpv6;
      const std::uint8_t echo_request = ipv6 ? 128 : 8;
      const std::uint8_t echo_reply = ipv6 ? 129 : 0;
      if (header[0] == echo_request) return {.source = header.subspan(4, 2)};
      if (header[0] == echo_reply) return {.destination = header.subspan(4, 2)};
      return {};
    }
    default:
      return {};
  }
}

// An error answers the packet that it quotes, so it has that packet's ports, reversed.
PortFields port_fields(const Datagram& datagram) {
  const auto quoted = quoted_datagram(datagram);
  if (!quoted) return own_port_fields(datagram);
  const PortFields ports = own_port_fields(*quoted);
  return {.source = ports.destination, .destination = ports.source};
}

void set_endpoint(Endpoint& end, Bytes address, Bytes port = {}) {
  std::ranges::copy(address, end.address.begin());
  if (!port.empty()) end.port = word_at(port, 0);
}

Flow link_flow(Bytes frame, const Datagram& datagram) {
  if (frame.size() < kEtherTypeAt) return {};
  Flow flow{.protocol = datagram.ether_type};
  set_endpoint(flow.source, frame.subspan(kMacBytes, kMacBytes));
  set_endpoint(flow.destination, frame.first(kMacBytes));
  return flow;
}

Bytes ipv4_checksum(const Datagram& datagram) { return datagram.bytes.subspan(10, 2); }

bool is_syn(const Datagram& datagram) {
  return datagram.protocol == kTcp && datagram.transport.size() > 13 &&
         (datagram.transport[13] & 0x02U) != 0;
}

}  // namespace

Packet Dissector::dissect(Record record) {
  cut_to_common_bytes(record);
  const Datagram datagram = rules_->matchers.gre ? inner_datagram(record) : outer_datagram(record);
  const bool is_ip = datagram.network != Network::kOther;
  if (is_ip)
    add_ip_flow(datagram);
  else
    flows_->add_packet(link_flow(record.frame, datagram));
  const Digest bytes =
      is_ip ? ip_content(datagram) : combine(digest_of(datagram.bytes), flows_->last_id());
  const Digest tags = datagram.tagged && !rules_->matchers.vlan ? digest_of(datagram.tags) : 0;
  return {.content = combine(bytes, tags, datagram.length),
          .timestamp_ns = record.timestamp_ns,
          .later_fragment = datagram.later_fragment,
          .opens_connection = is_syn(datagram)};
}

void Dissector::cut_to_common_bytes(Record& record) const {
  if (rules_->common_bytes.empty()) return;
  const Datagram datagram = inner_datagram(record);
  const auto common = rules_->common_bytes.find(datagram.length);
  if (common == rules_->common_bytes.end() || common->second >= datagram.bytes.size()) return;
  record.frame = {record.frame.data(), datagram.bytes.data() + common->second};
}

// A later fragment has no ports, so it joins the flow of its first fragment if that came before.
void Dissector::add_ip_flow(const Datagram& datagram) {
  const std::uint64_t space = rules_->matchers.vlan ? 0 : address_space_of(datagram);
  const auto fragment_key = [&] {
    // IPv6 fragments of one datagram can name different protocols.
    const std::uint8_t protocol = datagram.network == Network::kIpv4 ? datagram.protocol : 0;
    return combine(digest_of(datagram.addresses), protocol, datagram.fragment_id, space);
  };
  if (datagram.later_fragment) {
    const auto first = flows_of_fragments_.find(fragment_key());
    if (first != flows_of_fragments_.end()) {
      flows_->add_packet((*flows_)[first->second]);
      return;
    }
  }
  const PortFields ports = port_fields(datagram);
  const std::size_t size = datagram.addresses.size() / 2;
  Flow flow{.protocol = datagram.protocol, .network = datagram.network, .address_space = space};
  set_endpoint(flow.source, datagram.addresses.first(size), ports.source);
  set_endpoint(flow.destination, datagram.addresses.last(size), ports.destination);
  flows_->add_packet(flow);
  if (datagram.first_fragment) flows_of_fragments_[fragment_key()] = flows_->last_id();
}

// A right update leaves the sum of a checksum and the rewritten fields as it was (RFC 1624). That
// sum is compared in the checksum's place, so a wrong checksum may pass but a wrong update may not.
Digest Dissector::ip_content(const Datagram& datagram) {
  copy_.assign(datagram.bytes.begin(), datagram.bytes.end());
  const bool ipv4 = datagram.network == Network::kIpv4;

  std::uint32_t header_sum = ipv4 ? blank(datagram, ipv4_checksum(datagram)) : 0;
  std::uint32_t transport_sum = 0;
  if (rules_->matchers.nat && ipv4) {
    const PortFields ports = port_fields(datagram);
    const std::uint32_t addresses = blank(datagram, datagram.addresses);
    header_sum += addresses + (std::exchange(copy_[8], 0) << 8U);  // The TTL.
    transport_sum = blank(datagram, ports.source) + blank(datagram, ports.destination);
    transport_sum += datagram.protocol == kIcmp ? blank_quote(datagram) : addresses;
  } else if (rules_->matchers.nat) {
    copy_[7] = 0;  // The hop limit.
  }

  std::uint32_t transport_check = 0;  // Stays 0 if there is no checksum.
  if (const auto at = transport_checksum_at(datagram)) {
    const Bytes field = datagram.transport.subspan(*at, 2);
    transport_sum += blank(datagram, field);
    if (datagram.protocol != kUdp || word_at(field, 0) != 0)
      transport_check = 1 + transport_sum % 0xffff;
  }
  const Digest bytes = digest_of(std::span(copy_));
  return rules_->compare_checksums ? combine(bytes, header_sum % 0xffff, transport_check) : bytes;
}

// A NAT also rewrites the packet that an ICMP error quotes. Its ports are already blank.
std::uint32_t Dissector::blank_quote(const Datagram& datagram) {
  const auto quoted = quoted_datagram(datagram);
  if (!quoted) return 0;
  std::uint32_t sum = blank(datagram, quoted->addresses) + blank(datagram, ipv4_checksum(*quoted));
  if (const auto at = transport_checksum_at(*quoted))
    sum += blank(datagram, quoted->transport.subspan(*at, 2));
  return sum;
}

// Zeroes a field in the copy, and returns its share of a checksum.
std::uint32_t Dissector::blank(const Datagram& datagram, Bytes field) {
  if (field.empty()) return 0;
  std::ranges::fill(std::span(copy_).subspan(datagram.offset_of(field), field.size()), 0);
  return ones_complement_sum(field);
}

}  // namespace flowshift::verify
