#include "modules/ids/packet_inspection.h"

#include <utility>

#include "modules/ids/message_inspection.h"
#include "modules/ids/packet_fields.h"
#include "modules/ids/stream_inspection.h"
#include "modules/ids/stream_matching.h"

namespace flowshift::ids {
namespace {

// To Suricata, each packet of any other protocol is a first one.
bool has_flows_in_suricata(const Heading& heading) {
  return heading.transport != Transport::kAny || heading.protocol == protocol::kEsp ||
         heading.protocol == protocol::kSctp;
}

class PacketInspection {
 public:
  PacketInspection(Matching& matching, const Packet& packet, Payload payload)
      : matching_(matching),
        detector_(matching.visit.detector),
        counters_(detector_.counters),
        rules_(matching.rules),
        session_(matching.session),
        packet_(packet),
        own_(session_.connection.side(packet.direction)),
        peer_(session_.connection.side(opposite(packet.direction))),
        half_(session_.half(packet.direction)),
        payload_(payload) {}

  Verdict run() {
    // A related error is between other hosts than its flow is.
    if (!own_.met_header_rules && !packet_.layout.is_related) hear();
    if (packet_.layout.protocol == protocol::kTcp && !is_fragment()) {
      inspect_segment();
    } else if (is_inspected()) {
      packet_.layout.protocol == protocol::kTcp ? inspect_tcp_fragment() : inspect_datagram();
    }
    if (is_inspected() && late_facts_) match_late(*late_facts_);
    if (is_inspected() && (is_fragment() || matching_.datagram == nullptr)) {
      matching_.count(counters_.bytes, payload_.captured.size());
      if (payload_.captured.size() != payload_.size) matching_.count(counters_.truncated);
    }
    const Verdict by_rules = matching_.conclude();
    return by_rules == Verdict::kForward ? verdict_ : by_rules;
  }

 private:
  bool is_inspected() const { return session_.standing == Standing::kInspected; }
  bool is_fragment() const { return packet_.layout.fragment != Fragment::kWhole; }
  bool is_later_fragment() const { return packet_.layout.fragment == Fragment::kLater; }
  PagePool& pool() const { return detector_.pools->reassembly.pool; }
  Text text() const { return as_text(payload_.captured); }

  // Unless a handshake says otherwise, a TCP server is the end with the lower port.
  void hear() {
    const Heading heading = matching_.facts_of(packet_.direction).heading;
    const Text message = as_text(payload_.after(sizeof(UdpHeader)).captured);
    const bool is_server = heading.transport == Transport::kTcp
                               ? heading.source.port < heading.destination.port
                               : carries_dns(heading, message) && is_dns_response(message);
    session_.connection.hear(packet_.direction, is_server);
  }

  bool carries_dns(const Heading& heading, Text payload) const {
    return heading.transport == Transport::kUdp && !is_fragment() && !packet_.layout.is_related &&
           (session_.app == App::kDns || is_dns_datagram(payload, heading.source.port.value_or(0),
                                                         heading.destination.port.value_or(0)));
  }

  Facts packet_facts(bool is_established) const {
    Facts facts = matching_.facts_of(packet_.direction);
    facts.is_established = is_established;
    facts.packet = &packet_;
    if (!is_fragment()) facts.payload_size = payload_.size;
    facts.is_defragmented = !is_fragment() && matching_.datagram != nullptr;
    if (packet_.layout.is_related) facts.app = App::kUnknown;
    return facts;
  }

  // The rules that look at no payload.
  void match_headers(const Facts& facts, bool may_be_of_interest = true) {
    const bool is_related = packet_.layout.is_related;
    const bool is_first = is_related || !std::exchange(own_.met_header_rules, true) ||
                          !has_flows_in_suricata(facts.heading);
    if (!is_first && !(half_.has_packet_rules && may_be_of_interest)) return;
    Candidates& candidates = matching_.workspace.of_other;
    const auto keep_admitted = [&] {
      candidates.keep_if(
          [&](RuleNumber number) { return rules_.rules[number].admits(facts.heading); });
    };
    candidates.clear();
    rules_.for_each_packet.find(facts.heading, candidates);
    keep_admitted();
    if (is_first) {
      // A fragment may lack the ports.
      if (!is_related) half_.has_packet_rules = !candidates.empty() || is_fragment();
      rules_.for_first_packets.find(facts.heading, candidates);
      keep_admitted();
    }
    for (const RuleNumber number : candidates.sorted()) {
      is_late(rules_.rules[number]) ? void(late_facts_ = facts) : match_header(number, facts);
    }
  }

  // Such a rule must see the flowbits that rules about this packet's payload set.
  static bool is_late(const Rule& rule) {
    return rule.action == Action::kAlert && !rule.flowbit_tests.empty() &&
           rule.flowbit_changes.empty();
  }

  void match_late(const Facts& facts) {
    Candidates& candidates = matching_.workspace.of_other;
    candidates.clear();
    rules_.for_each_packet.find(facts.heading, candidates);
    for (const RuleNumber number : candidates.list()) {
      const Rule& rule = rules_.rules[number];
      if (is_late(rule) && rule.admits(facts.heading)) match_header(number, facts);
    }
  }

  void match_header(RuleNumber number, const Facts& facts) {
    const Rule& rule = rules_.rules[number];
    if (matching_.holds(rule, facts) && matching_.confirm_payload(rule, facts, {})) {
      matching_.report(number, facts);
    }
  }

  void inspect_datagram() {
    static_assert(sizeof(UdpHeader) == sizeof(IcmpHeader));
    if (!is_later_fragment() && transport_of(packet_.layout.protocol) != Transport::kAny) {
      payload_ = payload_.after(sizeof(UdpHeader));
    }
    const Connection& connection = session_.connection;
    Facts facts = packet_facts(connection.has_heard(Direction::kReply) &&
                               connection.has_heard(Direction::kForward));
    const bool is_dns = carries_dns(facts.heading, text());
    if (is_dns) set_app(matching_, facts.app = App::kDns);
    match_headers(facts);
    match_datagram(facts);
    if (is_dns) read_dns_message(text(), MessageInspection(matching_, facts, App::kDns).reading());
  }

  void match_datagram(const Facts& facts) {
    if (text().empty()) return;
    Workspace& workspace = matching_.workspace;
    workspace.of_payload.clear();
    rules_.payload_group(facts.heading).scan(text(), workspace.scan_scratch, workspace.of_payload);
    // Where a datagram begins and ends shows once it is whole.
    const bool is_in_the_middle =
        is_later_fragment() || (is_fragment() && matching_.datagram != nullptr);
    for (const RuleNumber number : workspace.of_payload.sorted()) {
      const Rule& rule = rules_.rules[number];
      if (is_in_the_middle && (rule.is_anchored || !rule.is_monotonic)) continue;
      if (rule.admits(facts.heading) && matching_.holds(rule, facts) &&
          matching_.confirm_payload(rule, facts, {.text = text(), .is_last = !is_in_the_middle})) {
        matching_.report(number, facts);
      }
    }
  }

  // Its segment joins the stream once that is whole.
  void inspect_tcp_fragment() {
    Datagram* const datagram = matching_.datagram;
    if (is_later_fragment()) {
      const std::size_t header = datagram == nullptr ? 0 : datagram->tcp_header_size;
      const std::size_t offset = place_of_fragment(packet_.frame(), packet_.layout).offset;
      if (offset < header) payload_ = payload_.after(header - offset);
    } else {
      const std::size_t at = offsetof(TcpHeader, data_offset);
      const std::size_t length =
          at < payload_.captured.size() ? 4 * (payload_.captured[at] >> 4U) : 0;
      const std::size_t header = std::max(length, sizeof(TcpHeader));
      if (datagram != nullptr) datagram->tcp_header_size = header;
      payload_ = payload_.after(header);
    }
    if (datagram == nullptr && payload_.size != 0) matching_.count(counters_.unplaced);
    const Facts facts = packet_facts(true);
    match_headers(facts);
    match_datagram(facts);
  }

  void inspect_segment() {
    session_.tcp.observe(packet_);
    if (payload_.captured.size() < sizeof(TcpHeader)) {
      if (is_inspected()) match_headers(packet_facts(session_.tcp.is_established()));
      return;
    }
    const auto& header = header_at<TcpHeader>(payload_.captured.data());
    const std::size_t length = header.header_length();
    const bool is_sound = length >= sizeof(TcpHeader) && length <= payload_.size;
    payload_ = payload_.after(is_sound ? length : sizeof(TcpHeader));

    // A receiver takes nothing from a reset, or from a segment with neither SYN nor ACK.
    const bool counts = is_sound && (header.flags & TcpHeader::kRst) == 0;
    const bool has_syn = counts && (header.flags & TcpHeader::kSyn) != 0;
    const bool has_ack = counts && (header.flags & TcpHeader::kAck) != 0;
    const Sequence acknowledged = header.acknowledgement.value();
    if (has_syn) synchronise(header);
    const bool ends_handshake =
        has_ack && !has_syn && Connection::confirm(own_, peer_, acknowledged, pool());
    if (ends_handshake) matching_.count(counters_.handshakes);
    if (!is_inspected()) return;
    if (has_ack) acknowledge(acknowledged);
    match_segment(header,
                  {.has_syn = has_syn, .has_ack = has_ack, .ends_handshake = ends_handshake});
  }

  struct Control {
    bool has_syn;
    bool has_ack;
    bool ends_handshake;
  };

  void match_segment(const TcpHeader& header, Control control) {
    const auto [has_syn, has_ack, ends_handshake] = control;
    const bool may_be_of_interest = rules_.flags_of_interest[header.flags];
    const bool ends_data = (header.flags & (unsigned{TcpHeader::kFin} | TcpHeader::kRst)) != 0;
    if (payload_.size == 0 && own_.met_header_rules && !ends_data &&
        !(half_.has_packet_rules && may_be_of_interest)) {
      return;
    }
    if (!own_.stream.has_begun() && !peer_.stream.has_begun()) correct_roles();
    const bool is_past_handshake = (has_ack && !has_syn) || session_.tcp.is_established();
    Facts facts = packet_facts(payload_.size != 0 || (is_past_handshake && !ends_handshake));
    const Sequence start = header.sequence.value() + (has_syn ? 1 : 0);
    if (start == own_.stream.next()) facts.stream_end = start + payload_.size;
    if (!text().empty()) facts.app = StreamInspection(matching_, facts).predict_app(text());
    match_headers(facts, may_be_of_interest);
    if (payload_.size != 0) inspect_payload(facts, start, has_syn || has_ack);
    if (!ends_data || !is_inspected()) return;
    for (const Direction direction : {Direction::kForward, Direction::kReply}) {
      StreamInspection(matching_, matching_.facts_of(direction)).flush();
    }
  }

  // Midstream, the first payload is better evidence than the ports are.
  void correct_roles() {
    const std::optional<Role> role = sender_of(text());
    if (!role || role == session_.connection.role_of(packet_.direction)) return;
    session_.connection.swap_roles();
    for (Half& half : session_.halves) half.has_packet_rules = true;
  }

  void synchronise(const TcpHeader& header) {
    if (!session_.connection.synchronise(header, packet_.direction, pool())) return;
    clear_inspection(session_, matching_.workspace.buffers);
    session_.standing = Standing::kInspected;
    session_.app = App::kUnknown;
    session_.is_midstream = false;
  }

  void acknowledge(Sequence sequence) {
    peer_.stream.note_acknowledged(sequence);
    if (!peer_.stream.is_waiting()) return;
    StreamInspection reader(matching_, matching_.facts_of(opposite(packet_.direction)));
    peer_.stream.acknowledge(sequence, pool(), reader);
  }

  void inspect_payload(Facts facts, Sequence start, bool is_for_stream) {
    const Sequence end = start + payload_.captured.size();
    const bool is_scanned = !text().empty() && !half_.is_encrypted;
    if (is_scanned) StreamMatching(matching_, facts).match_segment(text(), end);
    facts.app = session_.app;

    // The receiver will take other bytes in the place of a dropped segment, so it stays out of the
    // stream.
    const bool is_dropped =
        matching_.may_drop_only_packet() && matching_.conclude() != Verdict::kForward;
    if (!is_inspected()) return;
    if (!is_dropped && !is_for_stream) matching_.count(counters_.unplaced);
    const bool is_taken = !is_dropped && is_for_stream && reassemble(facts, start, is_scanned);
    // The receiver may prefer this copy to the one in our stream, so it is scanned too.
    if (!is_taken && is_scanned) {
      StreamMatching(matching_, facts).match_alone(text(), end, is_for_stream);
    }
  }

  // True if it was simply the next in its stream.
  bool reassemble(const Facts& facts, Sequence start, bool is_scanned) {
    if (!own_.stream.has_begun()) {
      Connection::begin(own_, start, pool());
      session_.is_midstream = true;
      matching_.count(counters_.midstream);
    }
    StreamInspection reader(matching_, facts, is_scanned ? text() : Text());
    const auto [placing, conflicts] =
        own_.stream.add(start, payload_, detector_.pools->reassembly, reader);
    if (placing == Placing::kInOrder && !conflicts) return true;

    if (conflicts) matching_.count(counters_.conflicts);
    if (placing == Placing::kHeld) matching_.count(counters_.out_of_order);
    if (placing == Placing::kRepeated) matching_.count(counters_.retransmitted);
    if (placing == Placing::kNoRoom || placing == Placing::kForced)
      matching_.count(counters_.no_room);
    if (placing == Placing::kRefused) verdict_ = detector_.drops.conflict;
    if (placing == Placing::kNoRoom && detector_.pools->reassembly.is_strict)
      verdict_ = detector_.drops.no_room;
    return false;
  }

  Matching& matching_;
  const Detector& detector_;
  const Counters& counters_;
  const RuleSet& rules_;
  Session& session_;
  const Packet& packet_;
  Side& own_;
  Side& peer_;
  Half& half_;
  Payload payload_;                  // After the headers that have been read so far.
  std::optional<Facts> late_facts_;  // If some rule is_late().
  Verdict verdict_ = Verdict::kForward;
};

}  // namespace

Verdict inspect_packet(Matching& matching, const Packet& packet, bool has_own_payload) {
  return PacketInspection(matching, packet, has_own_payload ? ip_payload(packet) : Payload{}).run();
}

}  // namespace flowshift::ids
