// NAT over IPv4, to RFC 4787, 5382 and 5508; see docs/functions/nat.md.
//
//   10.0.0.7:5000 -> 8.8.8.8:53       leaves as    203.0.113.2:40112 -> 8.8.8.8:53
//   8.8.8.8:53 -> 203.0.113.2:40112   arrives as   8.8.8.8:53 -> 10.0.0.7:5000
//
// One rule covers every packet: an inside source becomes its outside endpoint, and an outside
// destination becomes its inside one. A packet that has both is hairpinned.

#include <array>
#include <optional>

#include "modules/nat/mapper.h"
#include "modules/rewrite_error.h"
#include "modules/timeouts.h"
#include "workers/nf/function.h"

namespace flowshift::nat {
namespace {

bool knows_ports(const Layout& layout) { return layout.has_ports || layout.inherits_ports; }

const Ipv4Header& ip_of(const Packet& packet) {
  return header_at<Ipv4Header>(packet.data + packet.layout.network_offset);
}

// Such packets never leave their link, and mean something else from another address or port.
bool is_for_the_link(Be32 destination) {
  return destination.value() >> 8U == 0xe0'00'00 || destination == Be32{0xffff'ffff};
}

class Nat final : public Translator {
 public:
  static constexpr auto kKeys = std::to_array<std::string_view>({"inside",
                                                                 "addresses",
                                                                 "ports",
                                                                 "pooling",
                                                                 "mapping",
                                                                 "filtering",
                                                                 "static",
                                                                 "port_allocation",
                                                                 "block_size",
                                                                 "max_ports_per_host",
                                                                 "max_flows_per_host",
                                                                 "direct_inbound",
                                                                 "log",
                                                                 "ipfix",
                                                                 "syslog",
                                                                 "tcp_timeout",
                                                                 "tcp_transitory_timeout",
                                                                 "tcp_closed_timeout",
                                                                 "udp_timeout",
                                                                 "dns_timeout",
                                                                 "icmp_timeout"});

  // Endpoint-independent mapping overrides this, through Setup::keep_hosts_together().
  static constexpr bool kResumesInAnyOrder = true;

  enum class Kind : std::uint8_t { kUnmapped, kPooled, kStatic };

  struct FlowState {
    Mapping mapping;
    TcpState tcp;
    Kind kind;
    End mapped_end;     // Of the flow's key.
    bool is_plain : 1;  // It is mapped, and its other end is a remote host.
    bool is_in_block : 1;
  };
  static_assert(sizeof(FlowState) <= 16);

  explicit Nat(Setup& setup)
      : services_(&setup.steering().services()),
        sides_(&setup.inside().sides()),
        realms_(setup),
        statics_(setup, realms_),
        mapper_(Mapper::make(setup, realms_, statics_)),
        timeouts_(setup),
        outbound_(setup.counter("outbound")),
        inbound_(setup.counter("inbound")),
        hairpinned_(setup.counter("hairpinned")),
        icmp_errors_(setup.counter("icmp_errors")),
        no_mapping_(setup.drop_reason("nat_no_mapping")),
        untranslatable_(setup.drop_reason("nat_untranslatable")) {
    const auto direct = setup.arguments().optional("direct_inbound");
    const bool drops = direct && direct->choice({"pass", "drop"}) == 1;
    if (drops || setup.config().is_live) direct_inbound_ = setup.drop_reason("nat_direct_inbound");
    if (direct && !drops && !setup.config().ports.empty()) {
      setup.warn(*direct,
                 "'pass' applies only in a replay; on live ports, a packet from outside that is "
                 "addressed to an inside host is always dropped");
    }
    setup.translates(realms_.inside, realms_.outside);
    setup.add_translator(*this);
    setup.follow_connections();
  }

  void prefetch(const Preview& preview) const {
    const Tuple4 tuple = tuple4_of(preview.packet().data, preview.packet().layout);
    if (is_inside(tuple.source)) mapper_->prefetch(preview, tuple);
  }

  [[gnu::flatten]] Verdict open(Opening& opening, FlowState& flow, NoState& /*shard*/) const {
    if (opening.packet().layout.network != Network::kIpv4) return Verdict::kForward;
    const Ipv4Header& ip = ip_of(opening.packet());
    if (is_for_the_link(ip.destination)) return Verdict::kForward;
    if (!is_inside(ip.destination)) {
      // A backend has spoken first. Its flow must wait for the client, whose packets meet the
      // functions in the right order.
      if (is_inside(ip.source) && is_balanced(endpoint_at(End::kSource, opening.tuple()))) {
        return untranslatable_;
      }
      return map(opening, flow);
    }
    // The uplink's own subnet may be in an inside prefix, so the port has the last word.
    const bool is_from_outside =
        !is_inside(ip.source) ||
        (sides_->is_outside(opening.packet().port) && !is_link_control(opening.packet()));
    if (is_from_outside && direct_inbound_ != Verdict::kForward) return direct_inbound_;
    // This packet needs no mapping, but its flow's next may: a capture from the inside can begin
    // with a reply, and a static host's two addresses share their flows.
    const Verdict verdict = map(opening, flow);
    return is_inside(ip.source) || verdict == untranslatable_ ? Verdict::kForward : verdict;
  }

  // Only a mapping from the pool was a choice. The others follow from the flow's key.
  bool resume(Opening& opening, FlowState& flow, NoState& /*shard*/) const {
    if (Resumption& resumption = *opening.resumption();
        flow.kind == Kind::kPooled && resumption.source == Resumption::Source::kTakenOver) {
      resumption.ends_flow =
          !mapper_->reclaim(opening, flow.mapped_end, flow.mapping, !flow.is_plain);
      return true;
    }
    if (flow.kind == Kind::kPooled) {
      // Scattered ports would each claim a block, and a few hosts would so take the whole pool.
      if (mapper_->has_blocks() && !flow.is_in_block) return false;
      flow.is_in_block = mapper_->has_blocks();
      return is_inside(flow.mapping.inside.address) &&
             mapper_->restore(opening, flow.mapped_end, flow.mapping, !flow.is_plain);
    }
    const TcpState tcp = flow.tcp;
    if (flow.kind != Kind::kStatic || !adopt_static(opening, flow.mapped_end, flow)) return false;
    flow.tcp = tcp;
    return true;
  }

  bool can_take_over(const Nat& former) const {
    return mapper_->keeps_tables() && former.mapper_->keeps_tables();
  }
  void take_over(const Nat& former) const { mapper_->take_over(*former.mapper_); }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    if (!flow.is_plain || !packet.layout.has_ports) return process_any(packet, flow, context);
    const auto& [inside, outside] = flow.mapping;
    if (ip_of(packet).source == inside.address) {
      rewrite_endpoint<End::kSource>(packet.frame(), packet.layout, outside.address, outside.port);
      context.count(outbound_);
    } else if (ip_of(packet).destination == outside.address) {
      rewrite_endpoint<End::kDestination>(packet.frame(), packet.layout, inside.address,
                                          inside.port);
      context.count(inbound_);
    } else {
      return process_any(packet, flow, context);
    }
    flow.tcp.observe(packet);
    return Verdict::kForward;
  }

  static bool is_cacheable() { return true; }

  bool delegate(Delegation& packets, const FlowState& flow) const {
    const auto& [inside, outside] = flow.mapping;
    Tuple4& tuple = packets.tuple;
    if (!flow.is_plain) {
      const auto is_ours = [&](Be32 address) { return is_inside(address) || is_outside(address); };
      return !is_ours(tuple.source) && !is_ours(tuple.destination);
    }
    if (!flow.tcp.can_do_without(packets)) return false;
    if (is_outbound(flow, packets.direction)) {
      tuple.ports.source = outside.port;
      return std::exchange(tuple.source, outside.address) == inside.address;
    }
    tuple.ports.destination = inside.port;
    return std::exchange(tuple.destination, inside.address) == outside.address &&
           tuple.source != inside.address;
  }
  static bool delegate(Delegation6& /*packets*/, const FlowState& /*flow*/) { return true; }

  void name_counters(const FlowState& flow, Direction direction, PacketCounters& counters) const {
    if (flow.is_plain) counters.add_packets_to(is_outbound(flow, direction) ? outbound_ : inbound_);
  }

  void close(FlowState& flow, NoState& /*shard*/, Closing& closing) const {
    if (flow.kind == Kind::kPooled) mapper_->release(closing, flow.mapped_end, flow.mapping);
  }

  Nanos idle_limit(const FlowState& flow, const Flow& entry) const {
    return flow.kind == Kind::kUnmapped ? 0 : timeouts_.of(entry, flow.tcp);
  }

  static bool is_expendable(const FlowState& flow, const Flow& entry) {
    return flow.kind != Kind::kUnmapped && entry.protocol == protocol::kTcp &&
           !flow.tcp.is_established();
  }

  static Fields describe(const FlowState& flow) {
    if (flow.kind == Kind::kUnmapped) return {};
    return {{"address", to_string(flow.mapping.outside.address)},
            {"port", std::uint64_t{flow.mapping.outside.port.value()}},
            {"inside_address", to_string(flow.mapping.inside.address)},
            {"inside_port", std::uint64_t{flow.mapping.inside.port.value()}}};
  }

  void untranslate(Endpoint4& seen, const Flow& entry, const std::byte* state) const override {
    const auto& flow = *reinterpret_cast<const FlowState*>(state);
    if (flow.kind != Kind::kUnmapped && seen == flow.mapping.outside) {
      seen = flow.mapping.inside;
    } else if (is_outside(seen.address)) {
      seen = hairpin_target(seen, entry).value_or(seen);
    }
  }

  void report(Gauges& gauges) const { mapper_->report(gauges); }

  bool invites(const Opening& opening) const override {
    const Layout& layout = opening.packet().layout;
    return layout.network == Network::kIpv4 && knows_ports(layout) && mapper_->invites(opening);
  }

 private:
  // What decides a packet's translation. An error has the ends of the packet that it quotes, turned
  // round.
  struct Ends {
    Endpoint4 source;
    Endpoint4 destination;
    std::uint8_t protocol;
    bool knows_ports;  // Or needs none.
  };

  static bool is_outbound(const FlowState& flow, Direction direction) {
    return (flow.mapped_end == End::kSource) == (direction == Direction::kForward);
  }

  bool is_inside(Be32 address) const { return realms_.hides(address); }
  bool is_outside(Be32 address) const { return realms_.outside.contains(address); }

  // A load balancer's virtual address may be an outside one. The pool leaves its port alone.
  bool is_balanced(Endpoint4 outside) const {
    return services_->is_front(outside.address, outside.port) &&
           !statics_.inside_of(outside, protocol::kTcp) &&
           !statics_.inside_of(outside, protocol::kUdp);
  }

  bool is_mapped_here(Endpoint4 endpoint) const {
    return is_outside(endpoint.address) && !is_balanced(endpoint);
  }

  // It goes by the flow's key, in which a static host has its outside endpoint.
  Verdict map(Opening& opening, FlowState& flow) const {
    const Tuple4 key = opening.tuple();
    const bool from_inside = is_inside(key.source);
    if (from_inside != is_inside(key.destination)) {
      return map_inside_end(opening, from_inside ? End::kSource : End::kDestination, flow);
    }
    if (!is_outside(key.destination)) {
      adopt_static(opening, End::kSource, flow);
      return Verdict::kForward;
    }
    if (adopt_static(opening, End::kDestination, flow)) return Verdict::kForward;
    if (is_balanced(endpoint_at(End::kDestination, key))) return Verdict::kForward;
    if (!knows_ports(opening.packet().layout)) return no_mapping_;
    const auto mapping = mapper_->admit(opening, is_inside(ip_of(opening.packet()).source));
    if (!mapping) return no_mapping_;
    flow = state_of(key, End::kDestination, *mapping, Kind::kPooled);
    return Verdict::kForward;
  }

  Verdict map_inside_end(Opening& opening, End end, FlowState& flow) const {
    const Tuple4 key = opening.tuple();
    const Layout& layout = opening.packet().layout;
    if (!knows_ports(layout) && !(is_tunnel(layout.protocol) && mapper_->passes_tunnels()))
      return untranslatable_;
    const Endpoint4 peer = endpoint_at(opposite(end), key);
    const bool is_hairpin = is_mapped_here(peer);
    if (is_hairpin && !hairpin_target(peer, opening.flow())) return no_mapping_;
    if (const Verdict verdict = mapper_->map(opening, end, flow.mapping);
        verdict != Verdict::kForward)
      return verdict;
    flow.kind = Kind::kPooled;
    flow.mapped_end = end;
    flow.is_plain = !is_hairpin;
    flow.is_in_block = mapper_->has_blocks();
    return Verdict::kForward;
  }

  bool adopt_static(const Opening& opening, End end, FlowState& flow) const {
    const Endpoint4 outside = endpoint_at(end, opening.tuple());
    const auto inside = statics_.inside_of(outside, opening.flow().protocol);
    if (!inside) return false;
    flow = state_of(opening.tuple(), end, {.inside = *inside, .outside = outside}, Kind::kStatic);
    return true;
  }

  FlowState state_of(const Tuple4& key, End end, const Mapping& mapping, Kind kind) const {
    return {.mapping = mapping,
            .kind = kind,
            .mapped_end = end,
            .is_plain = !is_mapped_here(endpoint_at(opposite(end), key)),
            .is_in_block = mapper_->has_blocks()};
  }

  // Errors, later fragments, hairpins, and whatever passes unchanged.
  Verdict process_any(Packet& packet, FlowState& flow, Context& context) const {
    if (packet.layout.network != Network::kIpv4) return Verdict::kForward;
    const Ipv4Header& ip = ip_of(packet);
    if (is_for_the_link(ip.destination)) return Verdict::kForward;
    if (is_inside(ip.destination)) return pass_inward(packet, flow);

    // An error may come from any hop, so its own source says nothing about its side.
    auto quote = quote_of(packet.frame(), packet.layout);
    const Ends ends = ends_of(packet, quote);
    const bool from_inside = is_inside(ends.source.address);
    const bool to_outside = is_mapped_here(ends.destination);
    if (!from_inside && !to_outside) {
      // An inside router's error about a packet that needed no translation here.
      if (is_inside(ip.source) && !is_outside(ip.destination)) {
        rewrite_endpoint<End::kSource>(packet.frame(), packet.layout, ends.source.address, Be16{0});
      }
      return Verdict::kForward;
    }
    if (!quote && is_icmp_error(packet.frame(), packet.layout)) return untranslatable_;
    const auto source = from_inside ? outside_source(ends, flow) : std::nullopt;
    const auto destination =
        to_outside ? inside_destination(ends, flow, *packet.flow) : std::nullopt;
    if (to_outside && !destination) return no_mapping_;
    if (from_inside && !source) return untranslatable_;

    observe_tcp(packet, flow);
    if (source) rewrite<End::kSource>(packet, quote, *source);
    if (destination) rewrite<End::kDestination>(packet, quote, *destination);
    if (quote) context.count(icmp_errors_);
    if (source && destination) {
      packet.turns_back = true;
      context.count(hairpinned_);
    } else {
      context.count(source ? outbound_ : inbound_);
    }
    return Verdict::kForward;
  }

  // For a packet that is addressed straight to an inside host.
  Verdict pass_inward(const Packet& packet, FlowState& flow) const {
    const Be32 source = ip_of(packet).source;
    const bool from_inside =
        is_inside(source) && (flow.kind == Kind::kUnmapped || !sides_->is_outside(packet.port));
    const Verdict verdict = from_inside ? Verdict::kForward : direct_inbound_;
    if (verdict == Verdict::kForward) observe_tcp(packet, flow);
    return verdict;
  }

  static Ends ends_of(const Packet& packet, const std::optional<Quote>& quote) {
    const Layout& layout = quote ? quote->layout : packet.layout;
    const Tuple4 tuple =
        quote ? tuple4_of(quote->bytes.data(), layout).reversed() : tuple4_of(packet.data, layout);
    return {.source = endpoint_at(End::kSource, tuple),
            .destination = endpoint_at(End::kDestination, tuple),
            .protocol = layout.protocol,
            .knows_ports = knows_ports(layout) || is_tunnel(layout.protocol)};
  }

  std::optional<Endpoint4> outside_source(const Ends& ends, const FlowState& flow) const {
    if (flow.kind == Kind::kPooled && ends.knows_ports && ends.source == flow.mapping.inside) {
      return flow.mapping.outside;
    }
    return statics_.outside_of(ends.source, ends.protocol);
  }

  std::optional<Endpoint4> inside_destination(const Ends& ends, const FlowState& flow,
                                              const Flow& entry) const {
    if (flow.kind == Kind::kPooled && ends.knows_ports) {
      if (ends.destination == flow.mapping.outside) return flow.mapping.inside;
      if (!flow.is_plain) return hairpin_target(ends.destination, entry);
    }
    return statics_.inside_of(ends.destination, ends.protocol);
  }

  std::optional<Endpoint4> hairpin_target(Endpoint4 outside, const Flow& entry) const {
    const auto inside = statics_.inside_of(outside, entry.protocol);
    return inside ? inside : mapper_->inside_of(outside, entry);
  }

  static void observe_tcp(const Packet& packet, FlowState& flow) {
    if (!packet.layout.has_ports) return;
    flow.tcp.observe(packet);
    // A hairpin between two pooled mappings has its replies in another flow, so each sender has to
    // speak for both ends.
    if (flow.kind == Kind::kPooled && !flow.is_plain && !packet.flow->was_answered()) {
      flow.tcp.observe(tcp_flags(packet), Direction::kReply);
    }
  }

  template <End kEnd>
  static void rewrite(Packet& packet, std::optional<Quote>& quote, Endpoint4 to) {
    if (!quote) {
      rewrite_endpoint<kEnd>(packet.frame(), packet.layout, to.address, to.port);
      return;
    }
    rewrite_error<kEnd>(packet.frame(), packet.layout, *quote, to.address, to.port);
    // An inside router's address is hidden too (RFC 5508, REQ-5).
    if (kEnd == End::kSource) {
      rewrite_endpoint<kEnd>(packet.frame(), packet.layout, to.address, Be16{0});
    }
  }

  const Services* services_;
  const PortSides* sides_;
  Realms realms_;
  StaticMappings statics_;
  std::unique_ptr<Mapper> mapper_;
  Timeouts timeouts_;
  CounterId outbound_;
  CounterId inbound_;
  CounterId hairpinned_;
  CounterId icmp_errors_;
  Verdict no_mapping_;
  Verdict untranslatable_;
  Verdict direct_inbound_ = Verdict::kForward;
};

const Registration<Nat> kNat("nat");

}  // namespace
}  // namespace flowshift::nat
