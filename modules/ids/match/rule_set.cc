#include "modules/ids/match/rule_set.h"

#include <string>
#include <tuple>

#include "modules/ids/rules/rule_parser.h"

namespace flowshift::ids {
namespace {

// Suricata's order. A rule that sets a flowbit comes before one that reads it.
auto rank_of(const Rule& rule) {
  const bool reads = !rule.flowbit_tests.empty();
  const bool sets = !rule.flowbit_changes.empty();
  const std::pair flowbits(!sets, sets ? reads : !reads);
  return std::tuple(rule.action, flowbits, rule.severity(), rule.sid, rule.gid);
}

bool is_about_payloads(const Rule& rule) {
  return rule.has_payload && rule.scope != Scope::kMessage;
}

}  // namespace

RuleSet::RuleSet(std::vector<Rule> all) : rules(std::move(all)) {
  std::ranges::sort(rules, {}, rank_of);
  Patterns patterns;
  for (const Rule& rule : rules) {
    fingerprint = fingerprint_of(std::to_string(rule.fingerprint), fingerprint);
    fingerprints.insert(rule.fingerprint);
    patterns.push_back(fast_pattern_of(rule));
  }
  index_headers();
  for (const Role sender : {Role::kClient, Role::kServer}) {
    for (const Transport transport : {Transport::kTcp, Transport::kUdp, Transport::kIcmp}) {
      group_payloads(patterns, transport, sender);
    }
    for (const App app : {App::kHttp, App::kTls, App::kDns}) group_messages(patterns, app, sender);
  }
}

void RuleSet::index_headers() {
  std::vector<RuleNumber> first;
  std::vector<RuleNumber> each;
  for (RuleNumber number = 0; number < rules.size(); ++number) {
    const Rule& rule = rules[number];
    if (rule.scope == Scope::kFirstPacket) first.push_back(number);
    if (rule.scope != Scope::kPacket || rule.has_payload) continue;
    each.push_back(number);
    if (!rule.covers(Transport::kTcp) || flags_of_interest.all()) continue;
    for (std::size_t flags = 0; flags < flags_of_interest.size(); ++flags) {
      if (!rule.tcp_flags || rule.tcp_flags->admits(flags)) flags_of_interest.set(flags);
    }
  }
  for_first_packets = {rules, first};
  for_each_packet = {rules, each};
}

// ICMP's group serves the other protocols too.
void RuleSet::group_payloads(const Patterns& patterns, Transport transport, Role sender) {
  std::vector<PayloadGroups::Member> members;
  for (RuleNumber number = 0; number < rules.size(); ++number) {
    const Rule& rule = rules[number];
    if (is_about_payloads(rule) && rule.covers(transport) && rule.sender != opposite(sender)) {
      const std::optional<FastPattern>& pattern = patterns[number];
      members.push_back({.rule = number, .literal = pattern ? &pattern->literal : nullptr});
    }
  }
  payloads_[transport_class(transport)][index(sender)] = {rules, members, sender};
}

void RuleSet::group_messages(const Patterns& patterns, App app, Role sender) {
  MessageRules& group = messages_[index(app)][index(sender)];
  std::map<View, Prefilter::Literals> literals;
  for (RuleNumber number = 0; number < rules.size(); ++number) {
    const Rule& rule = rules[number];
    if (rule.scope != Scope::kMessage || rule.app != app || rule.sender == opposite(sender)) {
      continue;
    }
    if (const std::optional<FastPattern>& pattern = patterns[number]) {
      View view = pattern->view;
      // A message has one body, whatever a rule calls it.
      if (info_of(view.buffer).stage == Stage::kBody) view.buffer = BufferId::kFileData;
      literals[view][pattern->literal].push_back(number);
    } else {
      group.unfiltered.push_back(number);
    }
    for (const Clause& clause : rule.clauses) group.buffers.add(clause.view.buffer);
    if (rule.stage == Stage::kBody || rule.has_payload) {
      group.reads_body = true;
      group.acts_in_body |= rule.action != Action::kAlert;
    }
  }
  for (const auto& [view, its_literals] : literals) {
    group.scans.push_back({.view = view, .prefilter = Prefilter(its_literals)});
  }
}

ScanScratch RuleSet::make_scratch() const {
  ScanScratch scratch;
  for (const auto& by_sender : payloads_) {
    for (const PayloadGroups& groups : by_sender) groups.equip(scratch);
  }
  for (const auto& by_sender : messages_) {
    for (const MessageRules& group : by_sender) {
      for (const MessageRules::Scan& scan : group.scans) scan.prefilter.equip(scratch);
    }
  }
  return scratch;
}

}  // namespace flowshift::ids
