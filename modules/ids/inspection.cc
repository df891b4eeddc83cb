#include "modules/ids/inspection.h"

#include <algorithm>
#include <utility>

#include "modules/ids/payload.h"
#include "workers/net/fragment_tracker.h"
#include "workers/nf/function.h"

namespace flowshift::ids {
namespace {

Transport transport_of(std::uint8_t number) {
  if (number == protocol::kTcp) return Transport::kTcp;
  if (number == protocol::kUdp) return Transport::kUdp;
  const bool is_icmp = number == protocol::kIcmp || number == protocol::kIcmpv6;
  return is_icmp ? Transport::kIcmp : Transport::kAny;
}

// Candidates gather in the workspace: rules whose patterns have matched, or that have none. Only if
// there are any does judge() look at their other conditions.
class Inspection {
 public:
  Inspection(const Detector& detector, const Packet& packet, Payload payload, FlowState& flow,
             Context& context, Datagram* datagram = nullptr)
      : detector_(detector),
        rules_(*detector.rules),
        counters_(detector.counters),
        workspace_(detector.workspaces[context.core()]),
        packet_(packet),
        flow_(flow),
        own_(flow.connection.side(packet.direction)),
        peer_(flow.connection.side(opposite(packet.direction))),
        context_(context),
        datagram_(datagram),
        payload_(payload) {}

  Verdict run() {
    // A related error is between other hosts than its flow is.
    const bool is_related = packet_.layout.is_related;
    const bool is_tcp = packet_.layout.protocol == protocol::kTcp;
    if (is_tcp && (!own_.is_scanning || !own_.met_header_rules)) {
      own_.ports = visit_ends([](const auto& ends) { return ends.ports; });
    }
    if (!own_.met_header_rules && !is_related) flow_.connection.hear(packet_);
    if (is_tcp) {
      inspect_tcp();
    } else if (is_inspected()) {
      inspect_datagram();
    }
    if (!is_inspected()) return verdict_;
    if (is_fragment() || datagram_ == nullptr) {
      context_.count(counters_.bytes, payload_.captured.size());
      if (payload_.captured.size() != payload_.size) context_.count(counters_.truncated);
    }
    if (is_related || !std::exchange(own_.met_header_rules, true)) {
      consider(rules_.header_only);
    }
    if (!workspace_.found().empty()) judge(packet_.direction);
    return verdict_;
  }

  Verdict judge_found() {
    judge(packet_.direction);
    return verdict_;
  }

 private:
  // The Reader of one direction's Reassembler.
  struct Scanner {
    void read(Bytes bytes) const { inspection->scan_stream(direction, bytes); }
    void skip(std::uint32_t count) const { inspection->note_gap(direction, count); }

    Inspection* inspection;
    Direction direction;
  };

  bool is_inspected() const { return flow_.standing == Standing::kInspected; }
  bool is_fragment() const { return packet_.layout.fragment != Fragment::kWhole; }
  bool is_later_fragment() const { return packet_.layout.fragment == Fragment::kLater; }
  PagePool& pool() { return detector_.reassembly.pool; }

  void consider(const std::vector<RuleNumber>& rules) {
    for (const RuleNumber rule : rules) workspace_.add(rule);
  }

  void inspect_datagram() {
    static_assert(sizeof(UdpHeader) == sizeof(IcmpHeader));
    if (!is_later_fragment() && transport_of(packet_.layout.protocol) != Transport::kAny) {
      payload_ = payload_.after(sizeof(UdpHeader));
    }
    rules_.datagrams.scan_alone(payload_.captured, workspace_);
    consider(rules_.for_each_datagram);
  }

  void inspect_tcp() {
    if (is_fragment()) {
      if (is_inspected()) inspect_tcp_fragment();
      return;
    }
    flow_.tcp.observe(packet_);
    if (payload_.captured.size() < sizeof(TcpHeader)) return;
    const auto& header = header_at<TcpHeader>(payload_.captured.data());
    const std::uint8_t length = 4 * (header.data_offset >> 4U);
    const bool is_sound = length >= sizeof(TcpHeader) && length <= payload_.size;
    payload_ = payload_.after(is_sound ? length : sizeof(TcpHeader));

    // A receiver takes nothing from a reset, or from a segment with neither SYN nor ACK.
    const bool counts = is_sound && (header.flags & TcpHeader::kRst) == 0;
    const bool has_syn = counts && (header.flags & TcpHeader::kSyn) != 0;
    const bool has_ack = counts && (header.flags & TcpHeader::kAck) != 0;
    const Sequence acknowledged = header.acknowledgement.value();
    if (has_syn) {
      synchronise(header);
    } else if (has_ack && Connection::confirm(own_, peer_, acknowledged, pool())) {
      context_.count(counters_.handshakes);
    }
    if (has_ack && is_inspected()) acknowledge(acknowledged);
    if (!is_inspected()) return;

    if (rules_.has_segment_rules(own_.ports)) {
      rules_.segments.scan_alone(payload_.captured, workspace_);
    }
    if (rules_.flags_of_interest[header.flags]) consider(rules_.for_each_segment);
    if (rules_.drops_segments && is_dropped_alone()) {
      // The receiver will take other bytes in its place, so it stays out of the stream.
      scan_alone();
    } else if (has_syn || has_ack) {
      reassemble(header.sequence.value() + (has_syn ? 1 : 0));
    } else {
      scan_unplaced();
    }
  }

  // By the rules that have been found so far.
  bool is_dropped_alone() const {
    if (workspace_.found().empty()) return false;
    const Facts facts = facts_of(packet_.direction);
    const auto has = [&](Action action) {
      return std::ranges::any_of(workspace_.found(), [&](RuleNumber number) {
        return rules_.rules[number].action == action && rules_.rules[number].admits(facts);
      });
    };
    return has(Action::kDrop) && !has(Action::kPass);
  }

  void synchronise(const TcpHeader& header) {
    if (!flow_.connection.synchronise(header, packet_.direction, pool())) return;
    std::fill_n(extra_state_of(flow_), detector_.extra_state, std::byte{0});
    flow_.standing = Standing::kInspected;
  }

  void acknowledge(Sequence sequence) {
    Scanner scanner{.inspection = this, .direction = opposite(packet_.direction)};
    peer_.stream.acknowledge(sequence, pool(), scanner);
    if (!workspace_.found().empty()) judge(scanner.direction);
  }

  // Its segment joins the stream once that is whole.
  void inspect_tcp_fragment() {
    if (is_later_fragment()) {
      const std::size_t header = datagram_ == nullptr ? 0 : datagram_->tcp_header_size;
      const std::size_t offset = place_of_fragment(packet_.frame(), packet_.layout).offset;
      if (offset < header) payload_ = payload_.after(header - offset);
    } else {
      const std::size_t at = offsetof(TcpHeader, data_offset);
      const std::size_t length =
          at < payload_.captured.size() ? 4 * (payload_.captured[at] >> 4U) : 0;
      const std::size_t header = std::max(length, sizeof(TcpHeader));
      if (datagram_ != nullptr) datagram_->tcp_header_size = header;
      payload_ = payload_.after(header);
      consider(rules_.for_each_segment);
    }
    datagram_ == nullptr ? scan_unplaced() : scan_alone();
  }

  void reassemble(Sequence start) {
    if (payload_.size == 0) return;
    if (!own_.stream.has_begun()) {
      Connection::begin(own_, start, pool());
      context_.count(counters_.midstream);
    }
    Scanner scanner{.inspection = this, .direction = packet_.direction};
    const Outcome outcome = own_.stream.add(start, payload_, detector_.reassembly, scanner);
    if (outcome.placing != Placing::kInOrder || outcome.conflicts) handle_disorder(outcome);
  }

  // The receiver may prefer this copy to the one in our stream, so it is scanned too.
  void handle_disorder(Outcome outcome) {
    const Placing placing = outcome.placing;
    if (outcome.conflicts) context_.count(counters_.conflicts);
    if (placing == Placing::kHeld) context_.count(counters_.out_of_order);
    if (placing == Placing::kRepeated) context_.count(counters_.retransmitted);
    if (placing == Placing::kNoRoom || placing == Placing::kForced) {
      context_.count(counters_.no_room);
    }
    if (placing == Placing::kRefused) verdict_ = detector_.drops.conflict;
    if (placing == Placing::kNoRoom && detector_.reassembly.is_strict) {
      verdict_ = detector_.drops.no_room;
    }
    scan_alone();
  }

  void scan_unplaced() {
    if (payload_.size == 0) return;
    context_.count(counters_.unplaced);
    scan_alone();
  }

  void scan_alone() {
    const Role role = flow_.connection.role_of(packet_.direction);
    rules_.stream_from(role).scan_alone(payload_.captured, workspace_);
  }

  void scan_stream(Direction direction, Bytes bytes) {
    const Role role = flow_.connection.role_of(direction);
    const Matcher& matcher = rules_.stream_from(role);
    if (matcher.empty()) return;
    std::byte* state = extra_state_of(flow_) + detector_.stream_offset(role);
    if (!std::exchange(flow_.connection.side(direction).is_scanning, true)) matcher.open(state);
    matcher.scan(state, bytes, workspace_);
  }

  // No pattern may match across it.
  void note_gap(Direction direction, std::uint32_t count) {
    flow_.connection.side(direction).is_scanning = false;
    context_.count(counters_.gaps);
    context_.count(counters_.gap_bytes, count);
  }

  // Calls `visitor` with the packet's addresses and ports, in which inside hosts are as they know
  // themselves. An error goes by the packet that it quotes.
  template <typename Visitor>
  Ports visit_ends(Visitor visitor) const {
    const Layout& layout = packet_.layout;
    if (layout.network == Network::kIpv6) return visitor(tuple6_of(packet_.data, layout));
    Tuple4 ends = tuple4_of(packet_.data, layout);
    const auto quote = layout.is_related ? quote_of(packet_.frame(), layout) : std::nullopt;
    if (!quote) return visitor(detector_.inside->untranslated(ends, *packet_.flow));
    const Tuple4 quoted = tuple4_of(quote->bytes.data(), quote->layout);
    const Tuple4 inside = detector_.inside->untranslated(quoted, *packet_.flow);
    if (ends.source == quoted.destination) ends.source = inside.destination;
    ends.destination = inside.source;
    return visitor(ends);
  }

  // About this packet, or about the stream that it acknowledges.
  Facts facts_of(Direction direction) const {
    const Layout& layout = packet_.layout;
    Facts facts{.transport = transport_of(layout.protocol),
                .sender = flow_.connection.role_of(direction)};
    const Ports ports = visit_ends([&](const auto& ends) {
      facts.source.address = point_of(ends.source);
      facts.destination.address = point_of(ends.destination);
      return ends.ports;
    });
    const bool is_tcp = facts.transport == Transport::kTcp;
    if ((is_tcp || facts.transport == Transport::kUdp) &&
        (layout.has_ports || layout.inherits_ports)) {
      facts.source.port = ports.source.value();
      facts.destination.port = ports.destination.value();
    }
    if (direction != packet_.direction) {
      std::swap(facts.source, facts.destination);
      facts.is_established = true;
      return facts;
    }

    const std::uint8_t flags = tcp_flags(packet_);
    const bool is_past_handshake = (flags & TcpHeader::kAck) != 0 && (flags & TcpHeader::kSyn) == 0;
    facts.is_established = is_tcp ? is_past_handshake || payload_.size != 0
                                  : flow_.connection.has_heard(Direction::kReply);
    if (is_later_fragment()) return facts;
    const Bytes header = ip_payload(packet_).captured;
    if (is_tcp && header.size() >= sizeof(TcpHeader)) facts.tcp_flags = flags;
    if (facts.transport == Transport::kIcmp && header.size() >= 2) {
      facts.icmp_type = header[0];
      facts.icmp_code = header[1];
    }
    if (!is_fragment()) facts.payload_size = payload_.size;
    return facts;
  }

  // As in Suricata, a `pass` outranks the other rules that match at the same time.
  void judge(Direction direction) {
    const Facts facts = facts_of(direction);
    const std::span<RuleNumber> found = workspace_.found();
    const auto fails = [&](RuleNumber number) {
      const Rule& rule = rules_.rules[number];
      // Where a datagram begins and ends shows once it is whole.
      const bool is_in_the_middle = is_later_fragment() || (is_fragment() && datagram_ != nullptr);
      return !rule.admits(facts) || (is_in_the_middle && rule.is_anchored());
    };
    const std::span matched(found.begin(),
                            std::ranges::partition(found, std::not_fn(fails)).begin());
    std::ranges::sort(matched);
    const bool passes = std::ranges::any_of(
        matched, [&](RuleNumber number) { return rules_.rules[number].action == Action::kPass; });
    if (passes) context_.count(counters_.passed);

    for (const RuleNumber number : matched) {
      const Rule& rule = rules_.rules[number];
      if (passes == (rule.action == Action::kPass)) {
        act_on(number, facts);
      } else if (!rule.is_header_only() && !rule.needs_packet()) {
        // A stream reports each pattern once, so it starts afresh for a rule that was outranked.
        flow_.connection.side(direction).is_scanning = false;
      }
    }
    workspace_.clear();
  }

  void act_on(RuleNumber number, const Facts& facts) {
    const Rule& rule = rules_.rules[number];
    const bool is_tcp = facts.transport == Transport::kTcp;
    const bool passes = rule.action == Action::kPass;
    const bool lasts =
        is_tcp ? !rule.needs_packet() : rule.is_header_only() && !packet_.layout.is_related;
    // The rules that this packet has escaped get the next one.
    if (passes && !lasts) own_.met_header_rules = false;
    if (rule.action == Action::kDrop) verdict_ = detector_.drops.rule;
    if (lasts && rule.action != Action::kAlert) {
      flow_.standing = passes ? Standing::kPassed : Standing::kBlocked;
      flow_.decider = rule.fingerprint;
      flow_.connection.clear(pool());
    }
    if (is_tcp ? is_first_time(number, facts.sender)
               : datagram_ == nullptr || datagram_->is_first_time(number)) {
      report(number, facts);
    }
  }

  bool is_first_time(RuleNumber number, Role sender) {
    Bits alerted(extra_state_of(flow_) + detector_.alerted_offset(sender));
    if (alerted.test(number)) return false;
    alerted.set(number);
    return true;
  }

  void report(RuleNumber number, const Facts& facts) {
    context_.count(counters_.by_rule[number]);
    if (rules_.rules[number].action == Action::kPass) return;
    context_.count(counters_.alerts);
    ++flow_.alerts;
    if (!detector_.log) return;
    context_.write(*detector_.log, AlertEncoder::Record{.facts = facts,
                                                        .time = context_.time_of(packet_),
                                                        .rule = number,
                                                        .network = packet_.layout.network,
                                                        .protocol = packet_.layout.protocol,
                                                        .space = packet_.flow->space});
  }

  const Detector& detector_;
  const RuleSet& rules_;
  const Counters& counters_;
  Workspace& workspace_;
  const Packet& packet_;
  FlowState& flow_;
  Side& own_;
  Side& peer_;
  Context& context_;
  Datagram* datagram_;  // If the packet is one that was put together, or a held fragment of one.
  Payload payload_;     // After the headers that have been read so far.
  Verdict verdict_ = Verdict::kForward;
};

// Each fragment is scanned by itself too, so that one which is never part of a whole hides nothing.
Verdict inspect_fragment(const Detector& detector, const Packet& packet, FlowState& flow,
                         Context& context) {
  const Counters& counters = detector.counters;
  const bool is_strict = detector.reassembly.is_strict;
  DatagramNumber& list = flow.connection.side(packet.direction).datagrams;
  const Defragmenter::Added added =
      detector.defragmenter.add(list, packet, context.time_of(packet), !is_strict);
  context.count(counters.fragments);
  context.count(counters.datagrams_abandoned, added.abandoned);
  if (added.conflicts) context.count(counters.fragment_conflicts);
  if (added.datagram == nullptr) context.count(counters.fragments_not_held);

  Verdict verdict =
      Inspection(detector, packet, ip_payload(packet), flow, context, added.datagram).run();
  if (verdict == Verdict::kForward && is_strict) {
    if (added.conflicts) verdict = detector.drops.conflict;
    if (added.datagram == nullptr) verdict = detector.drops.no_room;
  }
  // The receiver lacks a fragment that is dropped, so its datagram must be judged with the next
  // copy.
  if (verdict != Verdict::kForward && added.datagram != nullptr && is_strict) {
    detector.defragmenter.remove(list, *added.datagram);
    return verdict;
  }
  if (!added.is_complete) return verdict;

  context.count(counters.datagrams);
  auto& frame = detector.frames.data<Defragmenter::Frame>()[context.core()];
  const Packet whole = detector.defragmenter.assemble(*added.datagram, packet, frame);
  if (verdict == Verdict::kForward && whole.layout.is_ip()) {
    verdict = Inspection(detector, whole, ip_payload(whole), flow, context, added.datagram).run();
  }
  // One that was dropped stays, or another copy of its last fragment would complete it unseen.
  if (verdict == Verdict::kForward) detector.defragmenter.remove(list, *added.datagram);
  return verdict;
}

// For a packet whose TCP flags were captured.
bool has_tcp_payload(const Packet& packet) {
  const std::uint8_t offset =
      packet.data[packet.layout.transport_offset + offsetof(TcpHeader, data_offset)];
  return packet.layout.fragment != Fragment::kWhole ||
         ip_payload(packet).size > 4U * (offset >> 4U);
}

[[gnu::noinline]] Verdict inspect_any(const Detector& detector, const Packet& packet,
                                      FlowState& flow, Context& context) {
  if (flow.standing == Standing::kBlocked) {
    // Without the reset, the server would keep the connection and refuse the next on its ports.
    const bool is_bare_reset =
        (tcp_flags(packet) & TcpHeader::kRst) != 0 && !has_tcp_payload(packet);
    return is_bare_reset ? Verdict::kForward : detector.drops.blocked_flow;
  }
  if (packet.layout.fragment != Fragment::kWhole && flow.standing == Standing::kInspected) {
    return inspect_fragment(detector, packet, flow, context);
  }
  return Inspection(detector, packet, ip_payload(packet), flow, context).run();
}

// Most segments just continue a stream that is being scanned. This is what Inspection would do with
// one of those, with fewer steps. Nothing for any other packet.
std::optional<Verdict> inspect_plain(const Detector& detector, const Packet& packet,
                                     FlowState& flow, Context& context) {
  constexpr unsigned kPush = 0x08;
  const RuleSet& rules = *detector.rules;
  const Layout& layout = packet.layout;
  if (layout.protocol != protocol::kTcp || layout.fragment != Fragment::kWhole) return std::nullopt;
  const Payload segment = ip_payload(packet);
  if (segment.captured.size() != segment.size || segment.size <= sizeof(TcpHeader)) {
    return std::nullopt;
  }
  const auto& header = header_at<TcpHeader>(segment.captured.data());
  const std::uint32_t length = 4 * (header.data_offset >> 4U);
  Side& own = flow.connection.side(packet.direction);
  Side& peer = flow.connection.side(opposite(packet.direction));
  if ((header.flags & ~kPush) != TcpHeader::kAck || length < sizeof(TcpHeader) ||
      length >= segment.size || flow.standing != Standing::kInspected || !own.is_scanning ||
      !own.met_header_rules || (rules.drops_segments && rules.has_segment_rules(own.ports)) ||
      own.phase != Phase::kOpen || peer.phase != Phase::kOpen || peer.stream.is_waiting() ||
      rules.flags_of_interest[header.flags] ||
      !own.stream.extend(header.sequence.value(), segment.size - length)) {
    return std::nullopt;
  }
  flow.tcp.observe(TcpHeader::kAck, packet.direction);
  peer.stream.note_acknowledged(header.acknowledgement.value());
  const Bytes bytes = segment.captured.subspan(length);
  context.count(detector.counters.bytes, bytes.size());

  const Role role = flow.connection.role_of(packet.direction);
  Workspace& workspace = detector.workspaces[context.core()];
  rules.stream_from(role).scan(extra_state_of(flow) + detector.stream_offset(role), bytes,
                               workspace);
  if (rules.has_segment_rules(own.ports)) rules.segments.scan_alone(bytes, workspace);
  if (workspace.found().empty()) return Verdict::kForward;
  return Inspection(detector, packet, segment.after(length), flow, context).judge_found();
}

}  // namespace

Verdict inspect(const Detector& detector, const Packet& packet, FlowState& flow, Context& context) {
  const std::optional<Verdict> verdict = inspect_plain(detector, packet, flow, context);
  return verdict ? *verdict : inspect_any(detector, packet, flow, context);
}

}  // namespace flowshift::ids
