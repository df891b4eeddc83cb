#include "modules/ids/inspection.h"

#include "modules/ids/inner_flows.h"
#include "modules/ids/packet_fields.h"
#include "modules/ids/packet_inspection.h"
#include "modules/ids/protocols/tunnel.h"
#include "modules/ids/stream_inspection.h"
#include "workers/net/quote.h"
#include "workers/net/rewrite.h"

namespace flowshift::ids {
namespace {

Tuple6 mapped(const Tuple4& tuple) {
  const auto address = [](Be32 v4) {
    return Ipv6Address{.low = Be64{static_cast<std::uint64_t>(point_of(v4))}};
  };
  return {.source = address(tuple.source),
          .destination = address(tuple.destination),
          .ports = tuple.ports};
}

// The packet's tuple with all NAT undone. An ICMP error is translated by the packet that it quotes.
Tuple4 untranslated(const Inside& inside, const Packet& packet) {
  Tuple4 ends = tuple4_of(packet.data, packet.layout);
  const auto quote =
      packet.layout.is_related ? quote_of(packet.frame(), packet.layout) : std::nullopt;
  if (!quote) return inside.untranslated(ends, *packet.flow);
  const Tuple4 quoted = tuple4_of(quote->bytes.data(), quote->layout);
  const Tuple4 original = inside.untranslated(quoted, *packet.flow);
  if (ends.source == quoted.destination) ends.source = original.destination;
  ends.destination = original.source;
  return ends;
}

bool has_port_numbers(std::uint8_t protocol) {
  return protocol == protocol::kTcp || protocol == protocol::kUdp;
}

AlertEnds ends_of(const Visit& visit, const Packet& packet) {
  const Layout& layout = packet.layout;
  AlertEnds ends{.network = layout.network,
                 .protocol = layout.protocol,
                 .has_ports = has_port_numbers(layout.protocol) &&
                              (layout.has_ports || layout.inherits_ports)};
  if (layout.network == Network::kIpv6) {
    ends.tuple = tuple6_of(packet.data, layout);
  } else {
    ends.tuple = mapped(visit.tunnel_depth == 0 ? untranslated(*visit.detector.inside, packet)
                                                : tuple4_of(packet.data, layout));
  }
  return ends;
}

AlertEnds ends_of(const Session& session) {
  return {.tuple = session.ends,
          .network = session.network,
          .protocol = session.protocol,
          .has_ports = has_port_numbers(session.protocol)};
}

Visit inside_of(Session& tunnel, const AlertEnds& ends, Visit visit) {
  visit.tunnel = ends;
  visit.tunnel_session = &tunnel;
  ++visit.tunnel_depth;
  return visit;
}

// The id is the same on any core and in any replay, and fits a JSON number.
void begin_session(const Visit& visit, const Packet& packet, Session& session) {
  if (visit.tunnel_depth == 0) {
    AlertEnds ends = ends_of(visit, packet);
    if (packet.direction == Direction::kReply) ends.tuple = ends.tuple.reversed();
    set_ends(session, ends);
  }
  session.space = visit.space;
  const auto& [source, destination, ports] = session.ends;
  std::uint64_t id = visit.now;
  for (const std::uint64_t part :
       {source.high.value(), source.low.value(), destination.high.value(), destination.low.value(),
        scope_of(session.protocol, visit.space),
        std::uint64_t{session.network_id} << 32U | std::bit_cast<std::uint32_t>(ports)}) {
    id = mix(id ^ part, 0x9e37'79b9'7f4a'7c15);
  }
  session.id = std::max<std::uint64_t>(id >> 13U, 1);
}

void reject(const Visit& visit, Packet& packet) {
  Layout& layout = packet.layout;
  const Flow& flow = *packet.flow;
  if (visit.tunnel_depth != 0 || layout.fragment != Fragment::kWhole || layout.is_related) return;
  if (layout.network == Network::kIpv4 && layout.has_ports) {
    const bool is_forward = packet.direction == Direction::kForward;
    const Tuple4 sent = is_forward ? flow.ipv4.key : flow.ipv4.alias.reversed();
    if (is_forward) {
      rewrite_endpoint<flowshift::End::kSource>(packet.frame(), layout, sent.source,
                                                sent.ports.source);
    }
    rewrite_endpoint<flowshift::End::kDestination>(packet.frame(), layout, sent.destination,
                                                   sent.ports.destination);
  }
  visit.context.reject(packet, Rejection::kProhibited);
}

Verdict inspect_in(Session& session, const Visit& visit, Packet& packet, Datagram* datagram);

Verdict inspect_tunnelled(const Visit& visit, Packet& packet, std::uint32_t network_id,
                          Datagram* datagram) {
  AlertEnds ends = ends_of(visit, packet);
  // Later fragments have no ports, so all go by their addresses until they are whole.
  if (packet.layout.fragment != Fragment::kWhole) {
    ends.tuple.ports = {};
    ends.protocol = protocol::kFragment;
  }
  const auto [session, direction] = InnerFlows(visit).find(ends, network_id);
  packet.direction = direction;
  if (session != nullptr) return inspect_in(*session, visit, packet, datagram);

  Session alone{};
  set_ends(alone, ends);
  const Verdict verdict = inspect_in(alone, visit, packet, datagram);
  close(visit, alone);
  visit.context.count(
      visit.detector.counters.by_skip_reason[static_cast<std::size_t>(SkipReason::kNoMemory)]);
  const bool is_refused =
      verdict == Verdict::kForward && visit.detector.pools->reassembly.is_strict;
  return is_refused ? visit.detector.drops.uninspected : verdict;
}

Verdict inspect_whole(const Visit& visit, Packet& packet, Session& session, Datagram* datagram) {
  const Counters& counters = visit.detector.counters;
  const AlertEnds ends = ends_of(visit, packet);
  std::optional<Tunnelled> inner;
  if (is_tunnel(packet.layout) && packet.layout.fragment == Fragment::kWhole) [[unlikely]] {
    if (visit.tunnel_depth < kDeepestTunnel) inner = open_tunnel(packet);
    visit.context.count(inner ? counters.tunnelled : counters.tunnels_not_opened);
  }
  Matching matching(visit, session, ends, packet.direction, &packet);
  matching.datagram = datagram;
  // Rules about UDP are meant for VXLAN's bytes too, but GRE has no payload besides its packet.
  const Verdict verdict = inspect_packet(matching, packet, !inner || ends.has_ports);
  if (matching.wants_rejection() && datagram == nullptr) reject(visit, packet);
  // As in Suricata, passing a tunnel does not pass the flows in it.
  if (!inner || verdict != Verdict::kForward) return verdict;
  return inspect_tunnelled(inside_of(session, ends, visit), inner->packet, inner->network_id,
                           nullptr);
}

// Each fragment is scanned by itself too, so that one which is never part of a whole hides nothing.
Verdict inspect_fragment(const Visit& visit, Packet& packet, Session& session) {
  const Detector& detector = visit.detector;
  const Counters& counters = detector.counters;
  Context& context = visit.context;
  const bool is_strict = detector.pools->reassembly.is_strict;
  DatagramNumber& list = session.connection.side(packet.direction).datagrams;
  const Defragmenter::Added added =
      detector.pools->defragmenter.add(list, packet, visit.now, !is_strict);
  context.count(counters.fragments);
  context.count(counters.datagrams_abandoned, added.abandoned);
  if (added.conflicts) context.count(counters.fragment_conflicts);
  if (added.datagram == nullptr) context.count(counters.fragments_not_held);

  Verdict verdict = inspect_whole(visit, packet, session, added.datagram);
  if (verdict == Verdict::kForward && is_strict) {
    if (added.conflicts) verdict = detector.drops.conflict;
    if (added.datagram == nullptr) verdict = detector.drops.no_room;
  }
  // The receiver lacks a fragment that is dropped, so its datagram must be judged with the next
  // copy.
  if (verdict != Verdict::kForward && added.datagram != nullptr && is_strict) {
    detector.pools->defragmenter.remove(list, *added.datagram);
    return verdict;
  }
  if (!added.is_complete) return verdict;

  context.count(counters.datagrams);
  auto& frame = visit.workspace.frames.data<Defragmenter::Frame>()[visit.tunnel_depth];
  Packet whole = detector.pools->defragmenter.assemble(*added.datagram, packet, frame);
  if (verdict == Verdict::kForward && whole.layout.is_ip()) {
    const bool has_other_flow =
        visit.tunnel_depth != 0 && whole.layout.fragment == Fragment::kWhole;
    verdict = has_other_flow ? inspect_tunnelled(visit, whole, session.network_id, added.datagram)
                             : inspect_whole(visit, whole, session, added.datagram);
  }
  // One that was dropped stays, or another copy of its last fragment would complete it unseen.
  if (verdict == Verdict::kForward) detector.pools->defragmenter.remove(list, *added.datagram);
  return verdict;
}

// For a packet whose TCP flags were captured.
bool has_tcp_payload(const Packet& packet) {
  const std::uint8_t offset =
      packet.data[packet.layout.transport_offset + offsetof(TcpHeader, data_offset)];
  return packet.layout.fragment != Fragment::kWhole ||
         ip_payload(packet).size > 4U * (offset >> 4U);
}

Verdict inspect_in(Session& session, const Visit& visit, Packet& packet, Datagram* datagram) {
  if (session.id == 0) [[unlikely]] {
    begin_session(visit, packet, session);
  } else if (is_idle(session, visit.now)) [[unlikely]] {
    // The engine may not have got to it yet, and alerts must not depend on that.
    trim_idle(visit, session);
  }
  session.last_seen = visit.now;
  if (session.standing == Standing::kBlocked) {
    // Without the reset, the server would keep the connection and refuse the next on its ports.
    const bool is_bare_reset =
        (tcp_flags(packet) & TcpHeader::kRst) != 0 && !has_tcp_payload(packet);
    return is_bare_reset ? Verdict::kForward : visit.detector.drops.blocked_flow;
  }
  if (packet.layout.fragment != Fragment::kWhole &&
      (session.standing == Standing::kInspected || is_tunnel(packet.layout))) {
    return inspect_fragment(visit, packet, session);
  }
  return inspect_whole(visit, packet, session, datagram);
}

// The alerts have the time of the flow's last packet.
void show_unfinished(Visit visit, Session& session, void (StreamInspection::*show)()) {
  if (session.app == App::kUnknown) return;
  visit.now = session.last_seen;
  Matching matching(visit, session, ends_of(session), Direction::kForward, nullptr);
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    StreamInspection stream(matching, matching.facts_of(direction));
    (stream.*show)();
  }
  matching.conclude();
}

}  // namespace

Verdict inspect(const Visit& visit, Packet& packet, Session& session) {
  return inspect_in(session, visit, packet, nullptr);
}

void trim_idle(const Visit& visit, Session& session) {
  show_unfinished(visit, session, &StreamInspection::flush);
  trim(session, visit.workspace.buffers);
}

void close(const Visit& visit, Session& session) {
  const Detector& detector = visit.detector;
  show_unfinished(visit, session, &StreamInspection::finish);
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    Side& side = session.connection.side(direction);
    if (side.stream.is_waiting()) visit.context.count(detector.counters.abandoned);
    visit.context.count(detector.counters.datagrams_abandoned,
                        detector.pools->defragmenter.clear(side.datagrams));
  }
  session.connection.clear(detector.pools->reassembly.pool);
  clear_inspection(session, visit.workspace.buffers);
  if (!session.inner_flows.empty())
    InnerFlows(inside_of(session, ends_of(session), visit)).close_all();
}

}  // namespace flowshift::ids
