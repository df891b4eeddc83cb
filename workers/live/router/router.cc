#include "workers/live/router/router.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "workers/live/router/egress.h"

namespace flowshift {
namespace {

struct Transport {
  std::uint8_t protocol;
  std::span<std::uint8_t> bytes;  // Empty for a fragment.
};

Transport transport_of(Ipv4Header& ip) {
  const bool is_fragment = (ip.fragment.value() & Ipv4Header::kFragmentBits) != 0;
  const std::span packet(reinterpret_cast<std::uint8_t*>(&ip), length_of(ip));
  return {.protocol = ip.protocol,
          .bytes = packet.subspan(is_fragment ? packet.size() : ip.header_length())};
}
Transport transport_of(Ipv6Header& ip) {
  return {.protocol = ip.next_header,
          .bytes = {reinterpret_cast<std::uint8_t*>(&ip + 1), ip.payload_length.value()}};
}

bool is_syn(const Transport& transport) {
  return transport.bytes.size() >= sizeof(TcpHeader) &&
         (unsigned{transport.bytes[offsetof(TcpHeader, flags)]} & unsigned{TcpHeader::kSyn} &
          -static_cast<unsigned>(transport.protocol == protocol::kTcp)) != 0;
}

template <typename Address>
const NextHop& hop_of(const Path& path, const Tuple<Address>& tuple) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  const TupleLanes<std::uint32_t> lanes = lanes_of(tuple);
  const std::uint64_t addresses = std::uint64_t{lanes.source} << 32U | lanes.destination;
  const std::uint64_t hash = mix(mix(addresses ^ kOdd, kOdd) ^ lanes.ports, kOdd);
  return path.hops[path.buckets[hash % Path::kBuckets]];
}

// Fragments go by their addresses alone, since only the first has ports.
template <typename Header>
const NextHop& hop_for_flow(const Path& path, Header& ip) {
  const auto [protocol, bytes] = transport_of(ip);
  const bool has_ports =
      (protocol == protocol::kTcp || protocol == protocol::kUdp) && bytes.size() >= sizeof(Ports);
  return hop_of(path,
                Tuple<decltype(ip.source)>{ip.source, ip.destination,
                                           has_ports ? header_at<Ports>(bytes.data()) : Ports{}});
}

template <typename Address>
Neighbour neighbour_for(const NextHop& hop, const Address& destination) {
  return {.address = hop.is_on_link ? widened(destination) : hop.gateway.address,
          .link = hop.gateway.link};
}

}  // namespace

// Collects neighbouring packets for one port into a batch, and remembers the burst's gateways.
class Router::OutputBatcher {
 public:
  explicit OutputBatcher(TxPorts& tx_ports) : tx_ports_(&tx_ports) {}

  // As Resolver::find().
  bool find(Resolver& resolver, const NextHop& hop, const auto& destination, MacAddress& mac) {
    if (hop.is_on_link) return resolver.find(neighbour_for(hop, destination), mac);
    Gateway& known = gateways_[(std::bit_cast<std::uintptr_t>(&hop) >> 4U) % gateways_.size()];
    if (known.hop != &hop) [[unlikely]] {
      if (!resolver.find(hop.gateway, known.mac)) return false;
      known.hop = &hop;
    }
    mac = known.mac;
    return true;
  }

  void add(PortId port, Packet& packet) {
    if (port != port_ || count_ == packets_.size()) flush();
    port_ = port;
    packets_[count_++] = &packet;
    bytes_ += packet.wire_length;
  }
  void flush() {
    if (count_ == 0) return;
    tx_ports_->forward(port_, std::span(packets_).first(std::exchange(count_, 0)),
                       std::exchange(bytes_, 0));
  }

 private:
  struct Gateway {
    const NextHop* hop = nullptr;
    MacAddress mac;
  };

  std::array<Gateway, 17> gateways_;
  TxPorts* tx_ports_;
  std::array<Packet*, kBatch> packets_;
  std::size_t count_ = 0;
  std::uint64_t bytes_ = 0;
  PortId port_ = 0;
};

Router::Router(std::unique_ptr<ControlPlane> control_plane, std::size_t ports)
    : control_plane_(std::move(control_plane)),
      host_(*control_plane_, proxy_arp_, shared_, ports),
      resolver_(*control_plane_) {}

ClusterLinks* Router::join_cluster(std::span<Port* const> ports, const Config& config) {
  hellos_ = std::make_unique<HelloPorts>(ports, *control_plane_, proxy_arp_);
  hellos_->configure(config.ports);
  return hellos_.get();
}

void Router::serve(const Config& config, const ChainSet& chains) {
  for (std::size_t port = 0; port < config.ports.size(); ++port) {
    checks_source_[port] = config.ports[port].checks_source;
    is_outside_[port] = chains.sides().is_outside(port);
  }
  proxy_arp_.configure(config.ports, chains.translated_addresses(), chains.sides());
  proxy_arp_.share_with_cluster(config.cluster.get(), chains.steering());
  host_routes_ = config.cluster.get();
  if (hellos_) hellos_->configure(config.ports);
  shared_.configure(chains.translated_addresses(), chains.lowest_translated_port(),
                    chains.steering().services());
}

void Router::on_link_change(PortId port, bool is_up) {
  control_plane_->set_port_up(port, is_up);
  if (!is_up) return;
  resolver_.recheck(port);
  proxy_arp_.announce_again(port);
}

[[gnu::flatten]] std::size_t Router::send(const TxBatch& packets, TxPorts& tx_ports, Nanos now) {
  {
    const Reader table(control_plane_->table(), tx_ports.core());
    const Burst burst{.table = table, .tx_ports = tx_ports, .now = now};
    OutputBatcher batcher(tx_ports);
    for (Packet* packet : packets) {
      const LinkHeader header = link_header_of(packet->frame());
      const Drop reason = header.type == Be16{ether_type::kIpv4}
                              ? route<Ipv4Header>(*packet, header, burst, batcher)
                              : route<Ipv6Header>(*packet, header, burst, batcher);
      if (reason != Drop::kNone) [[unlikely]]
        tx_ports.drop(*packet, reason);
    }
    batcher.flush();
  }
  resolver_.serve(tx_ports, now);
  return packets.size();
}

// A function may have changed anything.
template <typename Header>
inline Drop Router::route(Packet& packet, const LinkHeader& header, const Burst& burst,
                          OutputBatcher& batcher) {
  auto* ip = whole_packet_in<Header>(packet.frame(), header.size);
  if (ip == nullptr ||
      (std::is_same_v<Header, Ipv6Header> && header.type != Be16{ether_type::kIpv6})) [[unlikely]] {
    return Drop::kMalformed;
  }
  const Path& path = burst.table.path_to(ip->destination);
  if (path.kind != Path::Kind::kForward || hops_left(*ip) <= 1) [[unlikely]]
    return refuse(packet, *ip, PortVlan(packet.port, header.vlan), path, burst);
  const NextHop& hop = path.buckets.empty() ? path.first : hop_for_flow(path, *ip);
  const PortVlan link = hop.gateway.link;
  // No function claimed it, and that link would only send it back.
  if (proxy_arp_.answers_for(ip->destination, link, burst.table)) [[unlikely]]
    return Drop::kForRouter;

  const bool is_too_long = length_of(*ip) > hop.mtu;
  if (is_too_long || is_syn(transport_of(*ip))) [[unlikely]]
    adapt_to_mtu(packet, header, *ip, hop, burst);
  count_hop(*ip);
  if ((header.size != sizeof(EthernetHeader) || link.vlan() != 0) &&
      !set_vlan(packet, header, link.vlan(), burst.tx_ports)) {
    return Drop::kTooLong;
  }
  auto& ethernet = header_at<EthernetHeader>(packet.data);
  ethernet.source = hop.source;
  const bool is_known = batcher.find(resolver_, hop, ip->destination, ethernet.destination);
  if (is_known && !is_too_long) [[likely]] {
    batcher.add(link.port(), packet);
    return Drop::kNone;
  }
  batcher.flush();  // Another core may send this packet at once.
  is_known
      ? send_within_mtu(packet, link.port(), hop.mtu, burst.tx_ports)
      : resolver_.deliver(packet, neighbour_for(hop, ip->destination), hop.mtu, burst.tx_ports);
  return Drop::kNone;
}

// An error must quote what the sender sent, and must show the outside nothing of the inside.
template <typename Header>
[[gnu::noinline]] Drop Router::refuse(const Packet& packet, const Header& ip, PortVlan entry,
                                      const Path& path, const Burst& burst) {
  switch (path.kind) {
    case Path::Kind::kForward:
      return Drop::kTtlExceeded;
    case Path::Kind::kLocal:
      return Drop::kForRouter;
    case Path::Kind::kSubnetBroadcast:
      return Drop::kNotRoutable;
    case Path::Kind::kNoRoute:
      if (!is_outside_[packet.port] &&
          may_come_from(ip.source, burst.table.path_to(ip.source), entry, burst.table)) {
        send_icmp_error(packet, kNetworkUnreachable, burst);
      }
      break;
    case Path::Kind::kBlackhole:
      break;
  }
  return Drop::kNoRoute;
}

// The answers to a SYN will have to fit both links, whatever becomes of ICMP on their way.
template <typename Header>
[[gnu::noinline]] void Router::adapt_to_mtu(Packet& packet, const LinkHeader& header, Header& ip,
                                            const NextHop& hop, const Burst& burst) {
  if (const Transport transport = transport_of(ip); is_syn(transport)) {
    const RoutedInterface* entry = burst.table.interfaces().at(PortVlan(packet.port, header.vlan));
    const std::size_t mtu = std::min(hop.mtu, entry != nullptr ? entry->mtu : hop.mtu);
    clamp_mss(transport.bytes, mtu - std::min(mtu - 1, sizeof(Header) + sizeof(TcpHeader)));
  }
  if constexpr (std::is_same_v<Header, Ipv4Header>) {
    // Behind a NAT, two hosts may have given their packets the same identification.
    if (length_of(ip) > hop.mtu && ip.fragment == Be16{0} && shared_.contains(ip.source)) {
      const Be16 id{fragment_ids_.fetch_add(1, std::memory_order_relaxed)};
      ip.checksum = Checksum().replace(std::exchange(ip.id, id), id).applied_to(ip.checksum);
    }
  }
}

Exits Router::exits_for(const Packet& /*packet*/, const AnyAddress& destination,
                        const TxPorts& tx_ports) {
  const Reader table(control_plane_->table(), tx_ports.core());
  const Path& path =
      *std::visit([&](const auto& each) { return &table.path_to(each); }, destination);
  if (path.kind != Path::Kind::kForward) return {};
  Exits exits(path.first.gateway.link);
  for (const NextHop& hop : path.hops) exits.add(hop.gateway.link);
  return exits;
}

std::optional<AnyAddress> Router::own_address_for(const Packet& packet, const TxPorts& tx_ports) {
  return own_address_for(packet, Reader(control_plane_->table(), tx_ports.core()));
}

std::optional<AnyAddress> Router::own_address_for(const Packet& packet, const Reader& table) {
  const LinkHeader header = link_header_of(packet.frame());
  const RoutedInterface* interface = table.interfaces().at(PortVlan(packet.port, header.vlan));
  if (interface == nullptr) return std::nullopt;
  if (header.type == Be16{ether_type::kIpv4}) return interface->ipv4;
  if (header.type == Be16{ether_type::kIpv6}) return interface->ipv6;
  return std::nullopt;
}

void Router::send_icmp_error(const Packet& packet, const IcmpError& error, const Burst& burst) {
  const std::optional<AnyAddress> source = own_address_for(packet, burst.table);
  RateLimit& limit = error.mtu != 0 ? too_big_errors_ : errors_;
  if (!source || !limit.allows(burst.now)) return;
  if (auto frame = icmp_error(packet.frame(), error, source))
    answer(packet, frame->bytes(), burst.table, burst.tx_ports);
}

void Router::answer(const Packet& cause, std::span<std::uint8_t> frame, TxPorts& tx_ports) {
  answer(cause, frame, Reader(control_plane_->table(), tx_ports.core()), tx_ports);
}

// A packet that another host has redirected no longer shows which neighbour sent it.
void Router::answer(const Packet& cause, std::span<std::uint8_t> frame, const Reader& table,
                    TxPorts& tx_ports) {
  if (host_routes_ != nullptr &&
      host_routes_->is_from_host(header_at<EthernetHeader>(cause.data), cause.port)) {
    const LinkHeader header = link_header_of(frame);
    const PortVlan link(cause.port, header.vlan);
    const bool is_addressed = header.type == Be16{ether_type::kIpv4}
                                  ? address_by_route<Ipv4Header>(frame, header.size, link, table)
                                  : address_by_route<Ipv6Header>(frame, header.size, link, table);
    if (!is_addressed) return;
  }
  tx_ports.originate(cause.port, frame);
}

template <typename Header>
bool Router::address_by_route(std::span<std::uint8_t> frame, std::size_t offset, PortVlan link,
                              const Reader& table) {
  const auto& destination = header_at<Header>(&frame[offset]).destination;
  MacAddress& mac = header_at<EthernetHeader>(frame.data()).destination;
  return std::ranges::any_of(table.path_to(destination).hops, [&](const NextHop& hop) {
    return hop.gateway.link == link && resolver_.find_or_ask(neighbour_for(hop, destination), mac);
  });
}

// A NIC knows no VLANs, and no MTU but its ports'. Asking for the neighbour's address also keeps it
// fresh.
std::optional<Hop> Router::hop_for(const Tuple4& before, const Tuple4& after) {
  const Reader table(control_plane_->table(), ForwardingTable::kControlThread);
  const Path& back = table.path_to(before.source);
  const Path& path = table.path_to(after.destination);
  const PortVlan entry = back.first.gateway.link;
  if (path.kind != Path::Kind::kForward || back.hops.size() != 1 ||
      !may_come_from(before.source, back, entry, table) || !is_routable(before.source) ||
      !is_routable(before.destination)) {
    return std::nullopt;
  }
  const NextHop& hop = path.buckets.empty() ? path.first : hop_of(path, after);
  const PortVlan exit = hop.gateway.link;
  Hop way{.entry = entry.port(), .exit = exit.port()};
  const bool is_plain = entry.vlan() == 0 && exit.vlan() == 0 &&
                        hop.mtu >= table.interfaces().smallest_mtu &&
                        !proxy_arp_.answers_for(after.destination, exit, table);
  return is_plain && resolver_.find(neighbour_for(hop, after.destination), way.next)
             ? std::optional(way)
             : std::nullopt;
}

}  // namespace flowshift
