// Collects the rules that match one packet, and then applies their actions.
#pragma once

#include <optional>

#include "modules/ids/detector.h"
#include "workers/nf/context.h"

namespace flowshift::ids {

// Where and when a flow's packet, or its end, is being looked at.
struct Visit {
  const Detector& detector;
  Context& context;
  Workspace& workspace;
  Nanos now;
  AddressSpace space;
  // The innermost tunnel that the flow is in, if the depth is not 0.
  AlertEnds tunnel{};
  Session* tunnel_session = nullptr;
  std::uint8_t tunnel_depth = 0;
};

// `ends` are of the forward direction.
inline void set_ends(Session& session, const AlertEnds& ends) {
  session.ends = ends.tuple;
  session.network = ends.network;
  session.protocol = ends.protocol;
}

// What a rule may ask about one direction, other than its bytes.
struct Facts {
  Heading heading;
  Direction direction;
  bool is_established;
  App app;
  // Null unless this packet went that way. Then it gives the fields.
  const Packet* packet = nullptr;
  std::optional<std::uint32_t> payload_size;
  bool is_defragmented = false;
  // Where the stream will end once it has taken this segment.
  std::optional<Sequence> stream_end;
};

class Matching {
 public:
  // `ends` are as they are in `direction`.
  Matching(const Visit& its_visit, Session& its_session, const AlertEnds& ends, Direction direction,
           const Packet* packet)
      : visit(its_visit),
        rules(*its_visit.detector.rules),
        workspace(its_visit.workspace),
        session(its_session),
        ends_(ends),
        packet_(packet),
        direction_(direction) {}

  // Of an established stream.
  Facts facts_of(Direction direction) const;

  // Whether all holds but the rule's header and its clauses.
  bool holds(const Rule& rule, const Facts& facts) const;

  // `confirm_clause` takes a Clause and the rule's Budget.
  template <typename ClauseConfirmer>
  bool confirm(const Rule& rule, ClauseConfirmer confirm_clause) {
    const std::int64_t allowed = std::min(workspace.budget.left(), Budget::kPerRule);
    Budget budget(allowed);
    const bool matches =
        budget.spend(20) && std::ranges::all_of(rule.clauses, [&](const Clause& clause) {
          return confirm_clause(clause, budget);
        });
    workspace.budget.spend(allowed - budget.left());
    is_over_budget_ |= !matches && budget.is_spent();
    return matches;
  }
  // For a rule whose clauses are about a payload, or the packet's headers.
  bool confirm_payload(const Rule& rule, const Facts& facts, const Subject& payload);

  // It changes the flowbits at once, for the rules after it.
  void report(RuleNumber number, const Facts& facts, const Message* message = nullptr);
  // Gives the matches so far that have no fields of an application those of this message.
  void attribute(const Message& message, Direction direction);

  void count(CounterId counter, std::uint64_t amount = 1) const {
    visit.context.count(counter, amount);
  }
  // `may_hide` says that a rule may have missed something for it.
  void note(SkipReason what, std::size_t amount = 1, bool may_hide = true);

  // Whether a rule has matched that would drop this packet, but leave its flow open.
  bool may_drop_only_packet() const;
  // Has the rules that have matched act. It may be called again for later ones.
  Verdict conclude();
  bool wants_rejection() const { return wants_rejection_; }

  const Visit& visit;
  const RuleSet& rules;
  Workspace& workspace;
  Session& session;
  // If the packet is a held fragment, or was put together from some.
  Datagram* datagram = nullptr;

 private:
  AlertEnds ends_of(Direction direction) const;
  Text summary_of(const Message& message);
  void act(const Match& match);
  void decide_flow(Standing standing, std::uint32_t decider);
  void log(const Match& match);

  AlertEnds ends_;
  const Packet* packet_;
  Direction direction_;
  Verdict verdict_ = Verdict::kForward;
  bool is_passed_ = false;
  bool is_over_budget_ = false;
  bool has_skipped_ = false;
  bool wants_rejection_ = false;
};

}  // namespace flowshift::ids
