#include "modules/ids/matching.h"

#include "modules/ids/packet_fields.h"

namespace flowshift::ids {
namespace {

std::optional<std::uint32_t> value_of(Field field, const Facts& facts, Connection& connection) {
  if (field == Field::kPayloadSize) return facts.payload_size;
  if (field == Field::kIpProtocol) return facts.heading.protocol;
  if (field != Field::kClientBytes && field != Field::kServerBytes) {
    return facts.packet == nullptr ? std::nullopt : field_of(*facts.packet, field);
  }
  if (facts.heading.transport != Transport::kTcp) return std::nullopt;
  const Role role = field == Field::kClientBytes ? Role::kClient : Role::kServer;
  const bool is_own = facts.heading.sender == role;
  const Side& side = connection.side(is_own ? facts.direction : opposite(facts.direction));
  const Sequence end = is_own ? facts.stream_end.value_or(side.stream.next()) : side.stream.next();
  // Suricata counts the SYN too.
  return side.stream.has_begun() ? end - side.origin + 1 : 0;
}

}  // namespace

AlertEnds Matching::ends_of(Direction direction) const {
  AlertEnds ends = ends_;
  if (direction != direction_) ends.tuple = ends.tuple.reversed();
  return ends;
}

Facts Matching::facts_of(Direction direction) const {
  const AlertEnds ends = ends_of(direction);
  const auto end = [&](const Ipv6Address& address, Be16 port) {
    return End{.address = point_of(address),
               .port = ends.has_ports ? std::optional(port.value()) : std::nullopt};
  };
  return {.heading = {.source = end(ends.tuple.source, ends.tuple.ports.source),
                      .destination = end(ends.tuple.destination, ends.tuple.ports.destination),
                      .network = ends.network,
                      .protocol = ends.protocol,
                      .transport = transport_of(ends.protocol),
                      .sender = session.connection.role_of(direction)},
          .direction = direction,
          .is_established = true,
          .app = session.app};
}

bool Matching::holds(const Rule& rule, const Facts& facts) const {
  if ((rule.app != App::kUnknown && rule.app != facts.app) ||
      rule.is_established.value_or(facts.is_established) != facts.is_established ||
      rule.is_defragmented.value_or(facts.is_defragmented) != facts.is_defragmented) {
    return false;
  }
  if (rule.tcp_flags) {
    const auto header =
        facts.packet == nullptr ? std::nullopt : header_of(*facts.packet, BufferId::kTcpHeader);
    if (!header || !rule.tcp_flags->admits(byte_at(*header, offsetof(TcpHeader, flags))))
      return false;
  }
  for (const FieldTest& test : rule.fields) {
    const std::optional<std::uint32_t> value = value_of(test.field, facts, session.connection);
    if (!value || !test.bounds.admits(*value)) return false;
  }
  return std::ranges::all_of(rule.flowbit_tests, [&](const FlowbitTest& test) {
    return session.flowbits.admits(test, workspace.buffers);
  });
}

bool Matching::confirm_payload(const Rule& rule, const Facts& facts, const Subject& payload) {
  return confirm(rule, [&](const Clause& clause, Budget& budget) {
    const BufferId buffer = clause.view.buffer;
    if (buffer == BufferId::kPayload) return workspace.confirmer.confirm(clause, payload, budget);
    const auto header = facts.packet == nullptr ? std::nullopt : header_of(*facts.packet, buffer);
    return header && workspace.confirmer.confirm(clause, {.text = *header}, budget);
  });
}

void Matching::report(RuleNumber number, const Facts& facts, const Message* message) {
  const Rule& rule = rules.rules[number];
  for (const FlowbitChange& change : rule.flowbit_changes) {
    if (!session.flowbits.change(change, workspace.buffers)) note(SkipReason::kNoMemory);
  }
  if (rule.is_silent && rule.action == Action::kAlert) return;

  const bool is_related = facts.packet != nullptr && facts.packet->layout.is_related;
  const bool is_of_datagram =
      rule.scope == Scope::kStream && facts.heading.transport != Transport::kTcp;
  Match match{.rule = number,
              .direction = facts.direction,
              .decides_flow = rule.decides_flow && !is_related && !is_of_datagram};
  if (message != nullptr) {
    match.transaction = session.half(facts.direction).messages;
    match.summary = summary_of(*message);
  }
  std::vector<Match>& matches = workspace.matches;
  if (matches.size() < Workspace::kMostMatches) {
    matches.push_back(match);
    return;
  }
  // Those that act last give way, so that alerts cannot crowd out a drop.
  count(visit.detector.counters.overflowed);
  if (rule.action == Action::kAlert) return;
  Match& latest = *std::ranges::max_element(matches, {}, &Match::rule);
  if (number < latest.rule) latest = match;
}

void Matching::attribute(const Message& message, Direction direction) {
  std::optional<Text> summary;
  for (Match& match : workspace.matches) {
    if (match.transaction || match.direction != direction) continue;
    if (!summary) summary = summary_of(message);
    match.transaction = session.half(direction).messages;
    match.summary = *summary;
  }
}

Text Matching::summary_of(const Message& message) {
  if (!visit.detector.log) return {};
  TextBuilder& out = workspace.summaries;
  return out.build([&] {
    out.put(message.request);
    message.summarise(out);
  });
}

void Matching::note(SkipReason what, std::size_t amount, bool may_hide) {
  count(visit.detector.counters.by_skip_reason[static_cast<std::size_t>(what)], amount);
  // The others are the operator's choice, or the usual ways of real servers.
  has_skipped_ |=
      may_hide && what != SkipReason::kPastBodyLimit && what != SkipReason::kUnknownCoding;
}

bool Matching::may_drop_only_packet() const {
  return std::ranges::any_of(workspace.matches, [&](const Match& match) {
    return !match.decides_flow && rules.rules[match.rule].blocks();
  });
}

Verdict Matching::conclude() {
  const Detector& detector = visit.detector;
  if (std::exchange(is_over_budget_, false)) note(SkipReason::kOverBudget);
  if (workspace.confirmer.take_pcre_limit()) count(detector.counters.pcre_limit);
  if (workspace.matches.empty() && !has_skipped_) [[likely]]
    return verdict_;

  std::ranges::sort(workspace.matches, {}, [](const Match& match) {
    return std::tuple(match.rule, match.direction, match.transaction);
  });
  for (const Match& match : workspace.matches) {
    // As in Suricata, a `pass` outranks the other rules that match on the same packet.
    if (!is_passed_ || rules.rules[match.rule].action == Action::kPass) act(match);
  }
  workspace.matches.clear();
  workspace.summaries.cut_to(0);

  const bool is_open = session.standing == Standing::kInspected && !is_passed_;
  if (std::exchange(has_skipped_, false) && detector.pools->reassembly.is_strict && is_open) {
    // A stream has taken the bytes by now, so their next copy would pass unseen.
    if (ends_.protocol == protocol::kTcp) decide_flow(Standing::kBlocked, 0);
    if (verdict_ == Verdict::kForward) verdict_ = detector.drops.uninspected;
  }
  if (session.standing != Standing::kInspected) {
    session.connection.clear(detector.pools->reassembly.pool);
    clear_inspection(session, workspace.buffers);
  }
  return verdict_;
}

void Matching::act(const Match& match) {
  const Rule& rule = rules.rules[match.rule];
  const Counters& counters = visit.detector.counters;
  // A datagram's fragments are each matched, and then the whole.
  const bool is_repeat = datagram != nullptr && !datagram->is_first_time(match.rule);
  auto outcome = is_repeat ? Thresholds::Outcome::kActSilently : Thresholds::Outcome::kAlert;
  if (rule.threshold) {
    const Thresholds::Counted counted = visit.detector.thresholds->count(
        rule, *rule.threshold, facts_of(match.direction).heading, session.id, visit.now);
    if (!counted.had_room) count(counters.thresholds_full);
    if (counted.outcome != Thresholds::Outcome::kAlert) {
      count(counters.suppressed);
      outcome = counted.outcome;
    }
  }
  if (outcome == Thresholds::Outcome::kIgnore) return;

  const bool passes = rule.action == Action::kPass;
  if (passes && !std::exchange(is_passed_, true)) count(counters.passed);
  // The rules that this packet has escaped get the next one.
  if (passes && !match.decides_flow) session.connection.side(direction_).met_header_rules = false;
  if (rule.blocks()) verdict_ = visit.detector.drops.rule;
  wants_rejection_ |= rule.action == Action::kReject;
  if (match.decides_flow && rule.action != Action::kAlert) {
    decide_flow(passes ? Standing::kPassed : Standing::kBlocked, rule.fingerprint);
  }
  if (outcome != Thresholds::Outcome::kAlert || rule.is_silent) return;
  count(counters.by_rule[match.rule]);
  if (!passes) log(match);
}

void Matching::decide_flow(Standing standing, std::uint32_t decider) {
  // In a tunnel, all fragments between two hosts share one session until they are whole.
  if (session.standing != Standing::kInspected || session.protocol == protocol::kFragment) return;
  session.standing = standing;
  session.decider = decider;
}

void Matching::log(const Match& match) {
  count(visit.detector.counters.alerts);
  ++session.alerts;
  const auto& log = visit.detector.log;
  if (!log) return;
  AlertEncoder::Record record{.time = visit.now,
                              .flow_id = session.id,
                              .rule = match.rule,
                              .transaction = match.transaction.value_or(0),
                              .ends = ends_of(match.direction),
                              .tunnel = visit.tunnel,
                              .tunnel_depth = visit.tunnel_depth,
                              .sender = session.connection.role_of(match.direction),
                              .app = session.app,
                              .has_transaction = match.transaction.has_value(),
                              .space = visit.space};
  if (const auto code = packet_ == nullptr ? std::nullopt : field_of(*packet_, Field::kIcmpCode)) {
    record.icmp = {{static_cast<std::uint8_t>(field_of(*packet_, Field::kIcmpType).value_or(0)),
                    static_cast<std::uint8_t>(*code)}};
  }
  const Text request = Reading::oldest_in(workspace.buffers.text(session.requests));
  visit.context.write(*log, record, match.transaction ? match.summary : request);
}

}  // namespace flowshift::ids
