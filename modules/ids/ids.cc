// Intrusion detection and prevention: Suricata's rules, matched by Vectorscan over reassembled TCP
// streams and over single datagrams.

#include <algorithm>
#include <utility>

#include "modules/ids/inspection.h"
#include "modules/timeouts.h"
#include "workers/nf/function.h"

namespace flowshift::ids {
namespace {

class Ids {
 public:
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"rules", "vars", "log", "strict", "reassembly_window", "reassembly_memory", "tcp_timeout",
       "tcp_transitory_timeout", "tcp_closed_timeout", "udp_timeout", "dns_timeout",
       "icmp_timeout"});
  using FlowState = ids::FlowState;

  explicit Ids(Setup& setup) : timeouts_(setup), detector_(setup) {}

  std::size_t extra_state() const { return detector_.extra_state; }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    return inspect(detector_, packet, flow, context);
  }

  Verdict open(Opening& /*opening*/, FlowState& flow, NoState& /*shard*/) const {
    flow.rule_set = detector_.rules->fingerprint;
    return Verdict::kForward;
  }

  // Held bytes and half-matched patterns belong to the former instance and its memory.
  bool resume(Opening& /*opening*/, FlowState& flow, NoState& /*shard*/) const {
    const RuleSet& rules = *detector_.rules;
    const bool has_same_rules =
        std::exchange(flow.rule_set, rules.fingerprint) == rules.fingerprint;
    const bool is_released =
        flow.standing != Standing::kInspected && !rules.fingerprints.contains(flow.decider);
    if (is_released) flow.standing = Standing::kInspected;
    std::fill_n(extra_state_of(flow), has_same_rules ? detector_.alerted : detector_.extra_state,
                std::byte{});
    for (const Direction direction : {Direction::kForward, Direction::kReply}) {
      Side& side = flow.connection.side(direction);
      side.stream.forget_held();
      side.datagrams = 0;
      if (is_released) side.stream = {};  // Nobody has followed it meanwhile.
      side.is_scanning = false;
      side.met_header_rules &= has_same_rules;
    }
    return true;
  }

  void close(FlowState& flow, NoState& /*shard*/, Closing& closing) const {
    for (const Direction direction : {Direction::kForward, Direction::kReply}) {
      Side& side = flow.connection.side(direction);
      if (side.stream.is_waiting()) closing.count(detector_.counters.abandoned);
      closing.count(detector_.counters.datagrams_abandoned,
                    detector_.defragmenter.clear(side.datagrams));
    }
    flow.connection.clear(detector_.reassembly.pool);
  }

  Nanos idle_limit(const FlowState& flow, const Flow& entry) const {
    return timeouts_.of(entry, flow.tcp);
  }

  static bool is_expendable(const FlowState& flow, const Flow& entry) {
    return entry.protocol == protocol::kTcp && !flow.tcp.is_established();
  }

  static Fields describe(const FlowState& flow) {
    constexpr std::array kStandings{"inspected", "passed", "blocked"};
    return {{"state", kStandings[static_cast<std::size_t>(flow.standing)]},
            {"alerts", flow.alerts}};
  }

 private:
  Timeouts timeouts_;
  Detector detector_;
};

const Registration<Ids> kIds("ids");

}  // namespace
}  // namespace flowshift::ids
