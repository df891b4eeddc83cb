#include "workers/replay/flow_renewer.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "workers/net/checksum.h"
#include "workers/net/quote.h"

namespace flowshift {
namespace {

// Coprime to the size of every range, so each value comes up before any repeats. It is also far
// from 1, since a client's next port tends to be in the trace already.
constexpr std::uint64_t kStride = 20'251;

constexpr std::uint8_t kDccp = 33;
constexpr std::uint8_t kUdpLite = 136;

struct Cycle {
  std::uint32_t first;
  std::uint32_t size;

  std::uint16_t turn(std::uint32_t value, std::uint64_t turns) const {
    return first + (value - first + turns % size * kStride) % size;
  }
};

constexpr Cycle kWellKnownPorts{.first = 0, .size = 1024};
constexpr Cycle kRegisteredPorts{.first = 1024, .size = 31'744};
constexpr Cycle kEphemeralPorts{.first = 32'768, .size = 32'768};
constexpr Cycle kEchoIdentifiers{.first = 0, .size = 65'536};
constexpr Cycle kHosts{.first = 0, .size = 256};

Cycle cycle_of(Be16 port) {
  if (port.value() >= kEphemeralPorts.first) return kEphemeralPorts;
  return port.value() >= kRegisteredPorts.first ? kRegisteredPorts : kWellKnownPorts;
}

// An IP packet, in a frame or quoted by an ICMP error, whose changes reach its checksums.
class Datagram {
 public:
  using Address = std::span<std::uint8_t>;

  Datagram(std::span<std::uint8_t> bytes, const Layout& layout) : bytes_(bytes), layout_(layout) {}

  Address source() const {
    return is_ipv4() ? in_ip(offsetof(Ipv4Header, source), sizeof(Be32))
                     : in_ip(offsetof(Ipv6Header, source), sizeof(Ipv6Address));
  }
  Address destination() const { return {std::to_address(source().end()), source().size()}; }

  void renew(std::uint64_t generation) {
    const auto [from, to] = layout_.ports;
    const bool is_icmp =
        layout_.protocol == protocol::kIcmp || layout_.protocol == protocol::kIcmpv6;
    if (is_icmp && (layout_.has_ports || layout_.inherits_ports)) {
      turn_port(offsetof(IcmpHeader, id), kEchoIdentifiers, generation);
    } else if (cycle_of(from).first > cycle_of(to).first) {
      turn_port(offsetof(Ports, source), cycle_of(from), generation);
    } else if (cycle_of(from).first < cycle_of(to).first) {
      turn_port(offsetof(Ports, destination), cycle_of(to), generation);
    } else {
      turn_hosts(generation);
    }
  }

  void set_host(Address address, std::uint8_t host) {
    const Be16 before = header_at<Be16>(address.last(2).data());
    address.back() = host;
    const Checksum change = Checksum().replace(before, header_at<Be16>(address.last(2).data()));
    if (is_ipv4()) {
      Be16& checksum = header_at<Ipv4Header>(&bytes_[layout_.network_offset]).checksum;
      checksum = change.applied_to(checksum);
    }
    if (layout_.protocol != protocol::kIcmp) update_transport_checksum(change);
  }

  void update_transport_checksum(const Checksum& change) {
    const auto offset = checksum_offset();
    if (!offset || layout_.fragment == Fragment::kLater) return;
    const std::size_t at = layout_.transport_offset + *offset;
    if (at + sizeof(Be16) > bytes_.size()) return;
    Be16& checksum = header_at<Be16>(&bytes_[at]);
    // To UDP, zero means that there is no checksum (RFC 768).
    const bool is_udp = layout_.protocol == protocol::kUdp || layout_.protocol == kUdpLite;
    if (is_udp && checksum == Be16{0}) return;
    checksum = change.applied_to(checksum);
    if (is_udp && checksum == Be16{0}) checksum = Be16{0xffff};
  }

 private:
  bool is_ipv4() const { return layout_.network == Network::kIpv4; }
  Address in_ip(std::size_t offset, std::size_t size) const {
    return bytes_.subspan(layout_.network_offset + offset, size);
  }

  std::optional<std::size_t> checksum_offset() const {
    switch (layout_.protocol) {
      case protocol::kTcp:
        return offsetof(TcpHeader, checksum);
      case protocol::kUdp:
      case kUdpLite:
      case kDccp:
        return offsetof(UdpHeader, checksum);
      case protocol::kIcmp:
      case protocol::kIcmpv6:
        return offsetof(IcmpHeader, checksum);
      default:
        return std::nullopt;
    }
  }

  void turn_port(std::size_t offset, Cycle cycle, std::uint64_t generation) {
    if (!layout_.has_ports) return;  // They are in the first fragment.
    Be16& port = header_at<Be16>(&bytes_[layout_.transport_offset + offset]);
    const Be16 before = std::exchange(port, Be16{cycle.turn(port.value(), generation)});
    update_transport_checksum(Checksum().replace(before, port));
  }

  // The likelier server keeps its address until the other end has run out of new ones.
  void turn_hosts(std::uint64_t generation) {
    Address client = source();
    Address server = destination();
    const auto [from, to] = layout_.ports;
    if (from == to ? std::ranges::lexicographical_compare(server, client)
                   : from.value() < to.value()) {
      std::swap(client, server);
    }
    set_host(client, kHosts.turn(client.back(), generation));
    set_host(server, kHosts.turn(server.back(), generation / kHosts.size));
  }

  std::span<std::uint8_t> bytes_;
  Layout layout_;
};

// An ICMP error follows the flow that it is about.
void renew_error(Datagram& error, const Quote& quote, std::uint64_t generation) {
  Datagram quoted(quote.bytes, quote.layout);
  const bool is_from_peer = std::ranges::equal(error.source(), quoted.destination());
  const Be16 before = Checksum().add(quote.bytes).field();
  quoted.renew(generation);
  // Those fields are complements of the sums, so they change the other way round.
  error.update_transport_checksum(Checksum().replace(Checksum().add(quote.bytes).field(), before));
  error.set_host(error.destination(), quoted.source().back());
  if (is_from_peer) error.set_host(error.source(), quoted.destination().back());
}

}  // namespace

void FlowRenewer::renew(std::span<std::uint8_t> frame, const Record& record,
                        std::uint64_t generation) {
  Layout layout;
  parse(frame, record.wire_length, layout);
  if (generation == 0 || !layout.is_ip()) return;
  // Without its ports, there is no telling what becomes of a fragment's flow.
  if (layout.fragment != Fragment::kWhole &&
      !fragments_.track(frame, layout, record.timestamp_ns)) {
    return;
  }
  Datagram datagram(frame, layout);
  if (const auto quote = layout.has_ports ? std::nullopt : quote_of(frame, layout)) {
    renew_error(datagram, *quote, generation);
  } else {
    datagram.renew(generation);
  }
}

}  // namespace flowshift
