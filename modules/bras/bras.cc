// A broadband gateway. It takes a subscriber's IPv4 from between two VLAN tags into a GRE tunnel
// whose key names the subscriber, and back.

#include <algorithm>
#include <array>
#include <optional>

#include "modules/bras/hosts.h"
#include "modules/bras/tunnel.h"
#include "modules/subscribers/directory.h"
#include "workers/nf/function.h"

namespace flowshift::bras {
namespace {

constexpr Be32 kEveryHost{0xffff'ffff};

// A `qos` earlier in the chain already drops unknown subscribers, so the list is then optional.
std::optional<subscribers::Directory> directory_for(Setup& setup) {
  setup.require_lines();
  const bool is_behind_qos = setup.chain().functions.front().type == "qos";
  if (is_behind_qos && !setup.arguments().optional("subscribers")) return std::nullopt;
  return subscribers::Directory(setup, setup.arguments().required("subscribers"),
                                [](const auto& /*listing*/) { return 0U; });
}

// Null unless the datagram lies within the `room` that it came in.
const Ipv4Header* datagram_in(const LinePayload& payload, std::uint32_t room) {
  const auto* ip = payload.as<Ipv4Header>(ether_type::kIpv4);
  if (ip == nullptr || ip->version_and_length >> 4U != 4) return nullptr;
  const std::uint32_t length = ip->total_length.value();
  return ip->header_length() >= sizeof(Ipv4Header) && length >= ip->header_length() &&
                 length <= room
             ? ip
             : nullptr;
}

bool is_for_dhcp_client(const LinePayload& payload, const Ipv4Header& ip) {
  constexpr Be16 kClientPort{68};
  const std::size_t transport = ip.header_length();
  return ip.protocol == protocol::kUdp && (ip.fragment.value() & Ipv4Header::kOffsetMask) == 0 &&
         payload.captured.size() >= transport + sizeof(Ports) &&
         header_at<Ports>(&payload.captured[transport]).destination == kClientPort;
}

class Bras {
 public:
  static constexpr std::array<std::string_view, 9> kKeys{
      "subscribers", "address", "peer", "mac", "next_hop", "gateways", "hosts", "timeout", "mtu"};

  struct FlowState {
    Host first;  // The others follow.
  };

  explicit Bras(Setup& setup)
      : directory_(directory_for(setup)),
        tunnel_(setup.arguments()),
        timeout_(setup.timeout("timeout", 4 * kHour)),
        upstream_(setup.counter("upstream")),
        downstream_(setup.counter("downstream")),
        learned_(setup.counter("hosts_learned")),
        answered_(setup.counter("arp_answered")),
        unknown_subscriber_(setup.drop_reason("unknown_subscriber")),
        unknown_host_(setup.drop_reason("bras_unknown_host")),
        arp_(setup.drop_reason("bras_arp")),
        not_ipv4_(setup.drop_reason("bras_not_ipv4")),
        not_from_peer_(setup.drop_reason("bras_not_from_peer")),
        too_long_(setup.drop_reason("bras_too_long")),
        no_room_(setup.drop_reason("bras_no_room")) {
    if (const auto hosts = setup.arguments().optional("hosts")) host_count_ = hosts->integer(1, 64);
    if (const auto gateways = setup.arguments().optional("gateways"))
      gateways_ = gateways->prefixes();
    setup.end_tunnels_at(tunnel_.address());
  }

  std::size_t extra_state() const { return (host_count_ - 1) * sizeof(Host); }
  Nanos idle_limit(const FlowState& /*line*/, const Flow& /*entry*/) const { return timeout_; }

  Verdict open(Opening& opening, FlowState& /*line*/, NoState& /*shard*/) const {
    const bool is_known = !directory_ || directory_->find(Lines::line_of(opening.flow()));
    return is_known ? Verdict::kForward : unknown_subscriber_;
  }
  bool resume(Opening& opening, FlowState& line, NoState& shard) const {
    return open(opening, line, shard) == Verdict::kForward;
  }

  Verdict process(Packet& packet, FlowState& line, Context& context) const {
    const LinePayload payload(packet.frame(), packet.wire_length, packet.layout);
    const Hosts hosts({&line.first, host_count_});
    if (packet.direction == Direction::kReply) return send_down(packet, payload, hosts, context);
    if (payload.type == Be16{ether_type::kArp}) return take_arp(packet, payload, hosts, context);
    return send_up(packet, payload, hosts, context);
  }

  Fields describe(const FlowState& line) const {
    std::string addresses;
    for (const Host& host : std::span(&line.first, host_count_)) {
      if (host.is_known())
        addresses.append(addresses.empty() ? "" : " ").append(to_string(host.address));
    }
    return {{"hosts", addresses}};
  }

 private:
  Verdict send_up(Packet& packet, const LinePayload& payload, Hosts hosts, Context& context) const {
    if (payload.type != Be16{ether_type::kIpv4}) return not_ipv4_;
    const Ipv4Header* ip = datagram_in(payload, payload.wire_length);
    const auto& tags = header_at<TaggedHeader>(packet.data);
    if (ip == nullptr || is_group(tags.source)) return Verdict::kMalformed;
    if (hosts.learn(ip->source, tags)) context.count(learned_);
    if (!tunnel_.fits(*ip)) return too_long_;
    const LineId line = Lines::line_of(packet);
    auto* header = reframe<TunnelHeader>(packet, payload, *ip, context);
    if (header == nullptr) return no_room_;
    tunnel_.write(*header, line, *ip);
    context.count(upstream_);
    return Verdict::kForward;
  }

  Verdict send_down(Packet& packet, const LinePayload& payload, Hosts hosts,
                    Context& context) const {
    if (!payload.is_tunnelled) return not_from_peer_;
    const Ipv4Header& outer = header_at<TunnelHeader>(packet.data).ip;
    if (outer.source != tunnel_.peer()) return not_from_peer_;
    if (payload.type != Be16{ether_type::kIpv4}) return not_ipv4_;
    const std::uint32_t declared = elapsed(Tunnel::kOverhead, outer.total_length.value());
    const Ipv4Header* ip = datagram_in(payload, std::min(declared, payload.wire_length));
    if (ip == nullptr || !Tunnel::is_intact(outer)) return Verdict::kMalformed;

    // DHCP answers a host that has no address yet: by broadcast, or at the address that it offers.
    const Host* const addressee = hosts.find(ip->destination);
    const bool is_for_all =
        ip->destination == kEveryHost || (addressee == nullptr && is_for_dhcp_client(payload, *ip));
    const Host* host = is_for_all ? &hosts.latest() : addressee;
    if (host == nullptr || !host->is_known()) return unknown_host_;
    auto* header = reframe<TaggedHeader>(packet, payload, *ip, context);
    if (header == nullptr) return no_room_;
    *header = {.destination = is_for_all ? kBroadcast : host->mac,
               .source = tunnel_.mac(),
               .outer = host->outer,
               .inner = host->inner,
               .type = Be16{ether_type::kIpv4}};
    context.count(downstream_);
    return Verdict::kForward;
  }

  // Leaves just room for a Header in front of the datagram, and cuts any padding. Null if it
  // cannot.
  template <typename Header>
  static Header* reframe(Packet& packet, const LinePayload& payload, const Ipv4Header& ip,
                         Context& context) {
    static_assert(sizeof(Header) <= sizeof(TaggedHeader) + kHeadroom);
    const std::uint32_t length = ip.total_length.value();
    const std::uint32_t captured = std::min<std::size_t>(length, payload.captured.size());
    const Extent extent{.data = payload.captured.data() - sizeof(Header),
                        .length = captured + std::uint32_t{sizeof(Header)},
                        .wire_length = length + std::uint32_t{sizeof(Header)}};
    return context.reshape(packet, extent) ? &header_at<Header>(packet.data) : nullptr;
  }

  // ARP never leaves its line.
  Verdict take_arp(Packet& packet, const LinePayload& payload, Hosts hosts,
                   Context& context) const {
    auto* arp = payload.as<ArpHeader>(ether_type::kArp);
    auto& tags = header_at<TaggedHeader>(packet.data);
    if (arp == nullptr || arp->format != ArpHeader::kFormat || is_group(tags.source))
      return Verdict::kMalformed;
    // A host that probes for an address, or announces one, must get no answer (RFC 5227).
    if (arp->sender == Be32{0}) return arp_;
    if (hosts.learn(arp->sender, tags)) context.count(learned_);
    if (arp->operation != ArpHeader::kRequest || arp->target == arp->sender ||
        !gateways_.contains(arp->target))
      return arp_;
    *arp = arp->reply_from(tunnel_.mac());
    tags.destination = tunnel_.mac();  // Turning back swaps the two addresses.
    packet.turns_back = true;
    context.count(answered_);
    return Verdict::kForward;
  }

  std::optional<subscribers::Directory> directory_;
  Tunnel tunnel_;
  PrefixSet gateways_;
  std::size_t host_count_ = 4;
  Nanos timeout_;
  CounterId upstream_;
  CounterId downstream_;
  CounterId learned_;
  CounterId answered_;
  Verdict unknown_subscriber_;
  Verdict unknown_host_;
  Verdict arp_;
  Verdict not_ipv4_;
  Verdict not_from_peer_;
  Verdict too_long_;
  Verdict no_room_;
};

const Registration<Bras> kBras("bras");

}  // namespace
}  // namespace flowshift::bras
