#include "workers/live/router/router.h"

#include <algorithm>
#include <array>
#include <utility>

#include "workers/net/checksum.h"

namespace flowshift {
namespace {

std::vector<Link> links_of(std::span<Port* const> ports) {
  std::vector<Link> links;
  for (const Port* port : ports) links.emplace_back(*port);
  return links;
}

RouteTable routes_of(std::span<Port* const> ports, std::span<const Link> links) {
  std::vector<RouteTable::Entry> routes;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const PortConfig& config = ports[index]->config();
    const auto port = static_cast<PortId>(index);
    routes.push_back({.to = links[port].subnet, .port = port});
    for (const auto& [to, via] : config.routes) {
      routes.push_back({.to = read_prefix(config, to), .port = port});
      if (!via.empty()) routes.back().via = read_host(config, via);
    }
  }
  return RouteTable(std::move(routes));
}

Ipv4Header& ipv4_of(const Packet& packet) {
  return header_at<Ipv4Header>(packet.data + sizeof(EthernetHeader));
}

bool holds_whole_ipv4(const Packet& packet) {
  if (packet.length < sizeof(EthernetHeader) + sizeof(Ipv4Header)) return false;
  const Ipv4Header& ip = ipv4_of(packet);
  const std::size_t length = ip.total_length.value();
  return ip.version_and_length >> 4U == 4 && ip.header_length() >= sizeof(Ipv4Header) &&
         ip.header_length() <= length && sizeof(EthernetHeader) + length <= packet.length;
}

std::span<std::uint8_t> unpadded(const Packet& packet) {
  return packet.frame().first(sizeof(EthernetHeader) + ipv4_of(packet).total_length.value());
}

void count_hop(Ipv4Header& ip) {
  ip.checksum = Checksum().replace(Be16{0x100}, Be16{0}).applied_to(ip.checksum);
  --ip.time_to_live;
}

// Collects neighbouring packets for one port into a batch.
class Departures {
 public:
  explicit Departures(TxPorts& tx_ports) : tx_ports_(&tx_ports) {}

  void add(PortId port, Packet* packet) {
    if (port != port_ || count_ == packets_.size()) flush();
    port_ = port;
    packets_[count_++] = packet;
  }
  void flush() { tx_ports_->forward(port_, std::span(packets_).first(std::exchange(count_, 0))); }

 private:
  TxPorts* tx_ports_;
  std::array<Packet*, kBatch> packets_;
  std::size_t count_ = 0;
  PortId port_ = 0;
};

}  // namespace

Router::Router(std::span<Port* const> ports)
    : links_(links_of(ports)),
      routes_(routes_of(ports, links_)),
      mtu_(std::ranges::min(ports, {}, &Port::mtu)->mtu()),
      resolver_(links_) {}

// A NAT's addresses can change while the ports stay, so it answers for them without being told.
void Router::serve(const SharedState& shared_state) {
  for (std::size_t port = 0; port < links_.size(); ++port) {
    Link& link = links_[port];
    link.is_outside = shared_state.chains.sides().is_outside(port);
    link.translated.ipv4.clear();
    for (const Prefix4& pool : shared_state.chains.translated_addresses().ipv4) {
      const auto is_on = [&](const Link& each) { return each.subnet.overlaps(pool); };
      const bool is_routed_here = link.is_outside && std::ranges::none_of(links_, is_on);
      if (is_on(link) || is_routed_here) link.translated.ipv4.push_back(pool);
    }
  }
}

std::size_t Router::admit(std::span<Packet> packets, TxPorts& tx_ports, Nanos now) {
  std::size_t count = 0;
  for (const Packet& packet : packets) {
    if (const std::optional<Drop> reason = screen(packet, tx_ports, now)) {
      tx_ports.drop(packet, *reason);
    } else {
      packets[count++] = packet;
    }
  }
  resolver_.serve(tx_ports, now);
  return count;
}

std::optional<Drop> Router::screen(const Packet& packet, TxPorts& tx_ports, Nanos now) {
  if (packet.length < sizeof(EthernetHeader)) return Drop::kMalformed;
  const auto& ethernet = header_at<EthernetHeader>(packet.data);
  const bool is_for_us = ethernet.destination == links_[packet.port].mac;
  if (!is_for_us && !is_group(ethernet.destination)) return Drop::kOtherHost;
  if (ethernet.type == Be16{ether_type::kArp}) return take_arp(packet, tx_ports);
  if (ethernet.type != Be16{ether_type::kIpv4}) return Drop::kNotIpv4;
  if (!holds_whole_ipv4(packet) || is_group(ethernet.source)) return Drop::kMalformed;
  if (!is_for_us) return Drop::kNotRoutable;
  return screen_ipv4(packet, tx_ports, now);
}

std::optional<Drop> Router::screen_ipv4(const Packet& packet, TxPorts& tx_ports, Nanos now) {
  const Ipv4Header& ip = ipv4_of(packet);
  const Link& link = links_[packet.port];
  if (!is_one_host(ip.source) || !is_one_host(ip.destination)) return Drop::kNotRoutable;
  if (link.checks_source && !may_come_from(ip.source, packet.port)) return Drop::kReversePath;

  if (ip.total_length.value() > mtu_) [[unlikely]] {
    if ((ip.fragment.value() & Ipv4Header::kDontFragment) != 0) {
      complain(packet, IcmpError::fragmentation_needed(mtu_), link.address, tx_ports, now);
    }
    return Drop::kTooLong;
  }
  if (is_own(ip.destination)) {
    // Anything else may belong to a NAT that has this address.
    if (!is_ping(unpadded(packet))) return std::nullopt;
    if (!answers_for(ip.destination, packet.port) || !echoes_.allows(now)) return Drop::kForRouter;
    tx_ports.originate(packet.port, turn_into_echo_reply(unpadded(packet)));
    return Drop::kPing;
  }
  if (ip.time_to_live <= 1) [[unlikely]] {
    complain(packet, IcmpError::kTimeExceeded, link.address, tx_ports, now);
    return Drop::kTtlExceeded;
  }
  return std::nullopt;
}

Drop Router::take_arp(const Packet& packet, TxPorts& tx_ports) {
  if (packet.length < sizeof(ArpFrame)) return Drop::kMalformed;
  const ArpHeader& arp = header_at<ArpFrame>(packet.data).arp;
  if (arp.format != ArpHeader::kFormat || is_group(arp.sender_mac)) return Drop::kMalformed;
  const Link& link = links_[packet.port];
  // An announcement asks for its sender's own address, and wants no answer.
  const bool is_for_us =
      arp.target == link.address || (link.proxies(arp.target) && arp.target != arp.sender);
  if (is_for_us && arp.operation == ArpHeader::kRequest) {
    tx_ports.originate(packet.port, arp_reply(link, arp).bytes());
  }
  const Neighbour sender{.address = arp.sender, .port = packet.port};
  resolver_.learn(sender, arp.sender_mac, is_for_us && routes_.next_hop(arp.sender) == sender);
  return Drop::kArp;
}

std::size_t Router::send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) {
  Departures departures(tx_ports);
  for (Packet* packet : packets) {
    const std::variant<Neighbour, Drop> way = route(*packet, tx_ports, now);
    if (const Drop* reason = std::get_if<Drop>(&way)) {
      tx_ports.drop(*packet, *reason);
      continue;
    }
    const Neighbour next = std::get<Neighbour>(way);
    auto& ethernet = header_at<EthernetHeader>(packet->data);
    ethernet.source = links_[next.port].mac;
    count_hop(ipv4_of(*packet));
    if (const std::optional<MacAddress> mac = resolver_.find(next)) [[likely]] {
      ethernet.destination = *mac;
      departures.add(next.port, packet);
    } else {
      departures.flush();  // Another core may send this packet at once.
      resolver_.deliver(*packet, next, tx_ports);
    }
  }
  departures.flush();
  resolver_.serve(tx_ports, now);
  return packets.size();
}

std::variant<Neighbour, Drop> Router::route(const Packet& packet, TxPorts& tx_ports, Nanos now) {
  // A function may have changed anything.
  if (!holds_whole_ipv4(packet)) return Drop::kMalformed;
  const Ipv4Header& ip = ipv4_of(packet);
  if (is_own(ip.destination)) [[unlikely]] {
    // This ends a traceroute. A source that fails the check now was translated.
    if (ip.protocol == protocol::kUdp && may_come_from(ip.source, packet.port) &&
        answers_for(ip.destination, packet.port)) {
      complain(packet, IcmpError::kPortUnreachable, ip.destination, tx_ports, now);
    }
    return Drop::kForRouter;
  }
  if (ip.time_to_live <= 1) return Drop::kTtlExceeded;
  const std::optional<Neighbour> next = routes_.next_hop(ip.destination);
  if (!next) return Drop::kNoRoute;
  // No function claimed it, and that link would only send it back.
  if (links_[next->port].proxies(ip.destination)) return Drop::kForRouter;
  return *next;
}

// Asking for the neighbour's address also keeps it fresh.
std::optional<Hop> Router::hop_for(const Tuple4& before, const Tuple4& after) {
  const std::optional<Neighbour> back = routes_.next_hop(before.source);
  const std::optional<Neighbour> next = routes_.next_hop(after.destination);
  if (!back || !next || !may_come_from(before.source, back->port) || !is_one_host(before.source) ||
      !is_one_host(before.destination) || is_own(after.destination) ||
      links_[next->port].proxies(after.destination)) {
    return std::nullopt;
  }
  const std::optional<MacAddress> mac = resolver_.find(*next);
  if (!mac) return std::nullopt;
  return Hop{.entry = back->port, .exit = next->port, .next = *mac};
}

void Router::complain(const Packet& packet, IcmpError::Kind kind, Be32 source, TxPorts& tx_ports,
                      Nanos now) {
  if (!may_cause_error(unpadded(packet)) || !errors_.allows(now)) return;
  tx_ports.originate(packet.port, IcmpError(kind, source, unpadded(packet)).bytes());
}

bool Router::is_own(Be32 address) const {
  return std::ranges::find(links_, address, &Link::address) != links_.end();
}

bool Router::answers_for(Be32 own, PortId port) const {
  return !links_[port].is_outside || std::ranges::find(links_, own, &Link::address)->is_outside;
}

// RFC 1812, section 5.3.7, and RFC 2644.
bool Router::is_one_host(Be32 address) const {
  const unsigned first_byte = address.value() >> 24U;
  return first_byte != 0 && first_byte != 127 && first_byte < 224 &&
         std::ranges::none_of(links_, [&](const Link& link) { return link.is_broadcast(address); });
}

// The strict check of RFC 3704: an answer would leave by that port.
bool Router::may_come_from(Be32 source, PortId port) const {
  const std::optional<Neighbour> back = routes_.next_hop(source);
  return back && back->port == port && !is_own(source) && !links_[port].proxies(source);
}

}  // namespace flowshift
