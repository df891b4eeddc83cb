// Ordered rules judge a connection's first packet, and the rest follow it. A flow that is denied
// gets no entry, so each of its packets is a first one.

#include "modules/firewall/denial_log.h"
#include "modules/firewall/rules.h"
#include "modules/firewall/validity.h"
#include "modules/timeouts.h"
#include "workers/nf/function.h"
#include "workers/nf/synthetic_packet.h"

namespace flowshift::firewall {
namespace {

// RFC 1918, 6598 and 4193.
constexpr std::array kPrivatePrefixes{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
                                      "100.64.0.0/10", "fc00::/7"};

class Firewall {
 public:
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"rules", "default", "zones", "sets", "log", "strict", "tcp_timeout",
       "tcp_transitory_timeout", "tcp_closed_timeout", "udp_timeout", "dns_timeout",
       "icmp_timeout"});

  struct FlowState {
    Tuple4 first;  // Of an IPv4 flow's first packet, as it was received.
    TcpState tcp;
    bool has_allowed_syn : 1;
    // The first packet came from the server, and the rules have not yet allowed one from the
    // client.
    bool is_client_unchecked : 1;
    // An IPv6 flow's first packet named a service's member, where its key has the front.
    bool names_member : 1;
    // The entry may cover several connections, so the rules judge every packet. The next two fields
    // are only for such entries.
    bool is_connectionless : 1;
    bool allows_fragments : 1;  // The latest first fragment was allowed.
    std::uint8_t pinged : 2;    // A bit for each direction.
    bool was_invited : 1;       // A nat's `filtering` let it in, against the default rule.
  };

  // Where the first packet came in. It lies behind the FlowState, so that a state file without it
  // still opens.
  struct Entry {
    Be16 number_plus_one;
  };
  static std::size_t extra_state() { return sizeof(Entry); }

  explicit Firewall(Setup& setup)
      : inside_(&setup.inside()),
        zones_(setup),
        rules_(setup, zones_),
        log_(DenialLog::from(setup, rules_, zones_)),
        invited_(setup.sparse_counter("nat_filtering")),
        timeouts_(setup),
        denied_(setup.drop_reason("firewall_denied")),
        invalid_(setup.drop_reason("firewall_invalid")) {
    if (const auto strict = setup.arguments().optional("strict")) is_strict_ = strict->flag();
    for (const char* prefix : kPrivatePrefixes) private_.add(prefix);
    setup.guard_inside();
    setup.follow_connections();
  }

  Verdict open(Opening& opening, FlowState& flow, NoState& /*shard*/) const {
    const Packet& packet = opening.packet();
    // Its first fragment left no entry, so that was refused.
    if (packet.layout.inherits_ports) return denied_;
    if (!is_valid(packet) || (is_strict_ && !can_begin(packet))) return invalid_;

    flow.is_connectionless = is_connectionless(packet.layout);
    if (packet.layout.network == Network::kIpv4) {
      flow.first = tuple4_of(packet.data, packet.layout);
    } else {
      flow.names_member = opening.flow().ipv6_key != tuple6_of(packet.data, packet.layout);
    }
    flow.has_allowed_syn = TcpState::is_syn(tcp_flags(packet));
    flow.is_client_unchecked = is_from_server(packet);
    return visit_tuple(packet.data, packet.layout,
                       [&](const auto& tuple) { return judge_first(opening, tuple, flow); });
  }

  // The new rules judge the first packet again, as far as it is known.
  bool resume(Opening& opening, FlowState& flow, NoState& /*shard*/) const {
    Resumption& resumption = *opening.resumption();
    const Flow& former = *resumption.former;
    const auto is_denied_from = [&](PortVlan entry) {
      if (flow.is_connectionless || flow.names_member) return false;
      return former.network == Network::kIpv4
                 ? is_denied_now(opening, flow, entry, flow.first, former.ipv4.alias)
                 : is_denied_now(opening, flow, entry, former.ipv6_key, former.ipv6_key);
    };
    if (const Be16 kept = entry_in(flow).number_plus_one; kept != Be16{0}) {
      const unsigned number = kept.value() - 1U;
      const PortVlan entry(resumption.port_numbers[number / PortVlan::kVlans],
                           number % PortVlan::kVlans);
      note_entry(flow, entry);
      resumption.ends_flow = is_denied_from(entry);
      return true;
    }
    // It may have come in by any port.
    resumption.ends_flow = true;
    for (std::size_t port = 0; port < zones_.port_count() && resumption.ends_flow; ++port)
      resumption.ends_flow = is_denied_from(PortVlan(port, opening.flow().space.outer_vlan));
    return true;
  }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    if (packet.layout.is_related) [[unlikely]]
      return Verdict::kForward;
    if (!is_valid(packet)) [[unlikely]]
      return invalid_;
    if (flow.is_connectionless) [[unlikely]]
      return judge_alone(packet, flow, context);

    const std::uint8_t flags = tcp_flags(packet);
    const bool needs_check = flow.is_client_unchecked && packet.direction == Direction::kReply;
    if (needs_check || (TcpState::is_syn(flags) && !is_in_handshake(flow))) [[unlikely]] {
      const Verdict verdict =
          packet.layout.inherits_ports ? denied_ : judge_again(packet, flow, context);
      if (verdict != Verdict::kForward) return verdict;
      if (needs_check) flow.is_client_unchecked = false;
      if (TcpState::is_syn(flags)) flow.has_allowed_syn = true;
    }
    // A later fragment has no flags, and must not take back a reset.
    if (packet.layout.has_ports) flow.tcp.observe(flags, packet.direction);
    return Verdict::kForward;
  }

  static bool is_cacheable() { return true; }

  template <typename Address>
  static bool delegate(BasicDelegation<Address>& packets, const FlowState& flow) {
    const bool needs_check = flow.is_client_unchecked && packets.direction == Direction::kReply;
    return !flow.is_connectionless && !needs_check && flow.tcp.can_do_without(packets);
  }

  Nanos idle_limit(const FlowState& flow, const Flow& entry) const {
    return timeouts_.of(entry, flow.tcp);
  }

  static bool is_expendable(const FlowState& flow, const Flow& entry) {
    return entry.protocol == protocol::kTcp && !flow.tcp.is_established();
  }

  static Fields describe(const FlowState& flow) {
    return {{"state", flow.is_connectionless ? "connectionless" : flow.tcp.name()}};
  }

 private:
  static Entry& entry_in(FlowState& flow) {
    return *reinterpret_cast<Entry*>(extra_state_of(flow));
  }
  static void note_entry(FlowState& flow, PortVlan entry) {
    entry_in(flow).number_plus_one = Be16{static_cast<std::uint16_t>(entry.number() + 1)};
  }

  template <typename Address>
  Verdict judge_first(Opening& opening, const Tuple<Address>& tuple, FlowState& flow) const {
    const Packet& packet = opening.packet();
    const Origin origin = origin_of(opening, packet, opening.flow(), tuple);
    note_entry(flow, origin.entry);
    const Rule* rule = rule_for(packet, PlainFrame(packet), tuple, origin);
    if (rule == nullptr) return Verdict::kSpoofedSource;
    if (!rule->allows() && rules_.is_default(*rule) && inside_->is_invited(opening)) {
      opening.count(invited_);
      flow.is_client_unchecked = false;
      flow.was_invited = true;
      return Verdict::kForward;
    }
    // process() will count this one.
    if (rule->allows() && flow.is_connectionless) return Verdict::kForward;
    if (rule->action == Action::kReject) opening.reject(Rejection::kProhibited);
    return apply(*rule, opening, packet, tuple, origin);
  }

  // A flow that has no route for now, as just after a start, is not denied.
  template <typename Address>
  bool is_denied_now(const Opening& opening, const FlowState& flow, PortVlan entry,
                     const Tuple<Address>& first, const Tuple<Address>& translated) const {
    const SyntheticPacket stand_in(first, opening.flow().protocol, 0);
    Packet packet = stand_in.packet();
    packet.port = entry.port();
    packet.chain = opening.flow().chain;
    Origin origin{.is_inbound = inside_->is_inbound(packet, first.source),
                  .source = first.source,
                  .destination = first.destination,
                  .entry = entry};
    if (rules_.name_exits()) {
      origin.exits = zones_.exits_of(opening, packet, entry, translated);
      if (origin.exits.known().empty()) return false;
    }
    const Rule& rule = rules_.most_lenient_match(PlainFrame(packet), origin);
    return !rule.allows() && !(flow.was_invited && rules_.is_default(rule));
  }

  template <typename Address>
  Origin origin_of(const Context& context, const Packet& packet, const Flow& entry,
                   const Tuple<Address>& tuple) const {
    Origin origin{.is_inbound = inside_->is_inbound(packet, tuple.source),
                  .source = tuple.source,
                  .destination = tuple.destination};
    origin.entry = zones_.entry_of(packet, origin.source);
    if (rules_.name_exits()) {
      origin.exits =
          zones_.exits_of(context, packet, origin.entry, inside_->untranslated(tuple, entry));
    }
    return origin;
  }

  // Any other SYN asks for a new connection, even on an established flow: an end may have forgotten
  // the old one.
  static bool is_in_handshake(const FlowState& flow) {
    return flow.has_allowed_syn && !flow.tcp.is_established() && !flow.tcp.has_ended();
  }

  // Whether rules can tell apart packets that share this one's entry: ICMP messages of different
  // types, say, or SCTP's ports, which are no part of a flow's key.
  static bool is_connectionless(const Layout& layout) {
    if (layout.ports.source != Be16{0} || layout.ports.destination != Be16{0}) return false;
    return should_have_ports(layout) || layout.protocol == protocol::kSctp;
  }

  // A reply comes from where the first packet went, and goes to where that seemed to come from. But
  // a client whose server spoke first knows of no port that a nat has just drawn.
  static Tuple4 reply_tuple(const FlowState& flow, const Flow& entry) {
    const Tuple4& known = flow.is_client_unchecked ? entry.ipv4.key : entry.ipv4.alias;
    return {.source = flow.first.destination,
            .destination = known.source,
            .ports = {.source = flow.first.ports.destination, .destination = known.ports.source}};
  }

  bool is_valid(const Packet& packet) const {
    return !hides_header(packet) && (!is_strict_ || is_strictly_valid(packet));
  }

  // Null if the packet came from outside, and only its private source would let it in. A chain that
  // knows its inside prefixes needs no such guess. `frame` has the addresses and ports of `tuple`.
  template <typename Address>
  const Rule* rule_for(const Packet& packet, const PlainFrame& frame, Tuple<Address> tuple,
                       const Origin& origin) const {
    constexpr bool kIsIpv4 = std::is_same_v<Address, Be32>;
    const Rule& rule = rules_.first_match(frame, origin);
    const PrefixSet& known = inside_->prefixes();
    if (!rule.allows() || rule.names_direction || is_link_control(packet) ||
        !inside_->sides().rules_out(packet.port, tuple.source) ||
        !(kIsIpv4 ? known.ipv4.empty() : known.ipv6.empty()) || !private_.contains(tuple.source)) {
      return &rule;
    }
    // A public address that no rule is likely to name.
    if constexpr (kIsIpv4) {
      tuple.source = Be32{0x8000'0000};
    } else {
      tuple.source = {.high = Be64{std::uint64_t{0x2000} << 48U}, .low = Be64{0}};
    }
    Origin as_public = origin;
    as_public.source = tuple.source;
    return rules_.first_match(PlainFrame(packet, tuple), as_public).allows() ? &rule : nullptr;
  }

  template <typename Address>
  Verdict apply(const Rule& rule, Context& context, const Packet& packet,
                const Tuple<Address>& tuple, const Origin& origin) const {
    context.count(rule.counter);
    if (rule.allows()) return Verdict::kForward;
    if (log_) log_->write(context, packet, tuple, origin.entry, rule);
    return denied_;
  }

  // Rules are written for packets as received, but other functions may have rewritten this one.
  [[gnu::noinline]] Verdict judge_again(const Packet& packet, const FlowState& flow,
                                        Context context) const {
    const Flow& entry = *packet.flow;
    const bool is_reply = packet.direction == Direction::kReply;
    const auto judge = [&](const auto& tuple) {
      const Origin origin = origin_of(context, packet, entry, tuple);
      const Rule* rule = rule_for(packet, PlainFrame(packet, tuple), tuple, origin);
      return rule == nullptr ? Verdict::kSpoofedSource
                             : apply(*rule, context, packet, tuple, origin);
    };
    if (entry.network == Network::kIpv4) {
      return judge(is_reply ? reply_tuple(flow, entry) : flow.first);
    }
    if (!is_reply && flow.names_member) return judge(tuple6_of(packet.data, packet.layout));
    return judge(is_reply ? entry.ipv6_key.reversed() : entry.ipv6_key);
  }

  // An echo with the identifier 0 has no ports either, but its reply has to pass.
  [[gnu::noinline]] Verdict judge_alone(const Packet& packet, FlowState& flow,
                                        Context context) const {
    if (packet.layout.fragment == Fragment::kLater && flow.allows_fragments)
      return Verdict::kForward;
    if (packet.layout.inherits_ports) return denied_;
    const unsigned way = 1U << static_cast<unsigned>(packet.direction);
    const bool is_answer = is_echo_reply(packet) && (flow.pinged & ~way) != 0;
    const Verdict verdict = is_answer ? Verdict::kForward : judge_again(packet, flow, context);
    if (packet.layout.fragment == Fragment::kFirst)
      flow.allows_fragments = verdict == Verdict::kForward;
    if (verdict == Verdict::kForward && packet.layout.has_ports && !is_echo_reply(packet))
      flow.pinged |= way;
    return verdict;
  }

  const Inside* inside_;
  PrefixSet private_;
  Zones zones_;
  Rules rules_;
  std::unique_ptr<DenialLog> log_;
  CounterId invited_;
  Timeouts timeouts_;
  Verdict denied_;
  Verdict invalid_;
  bool is_strict_ = false;
};

const Registration<Firewall> kFirewall("firewall");

}  // namespace
}  // namespace flowshift::firewall
