#include "modules/ids/rules/rule.h"

#include "modules/ids/rules/regex.h"
#include "modules/ids/rules/syntax.h"

namespace flowshift::ids {
namespace {

// Notes in a rule how one check of the payload depends on where the data begins and ends.
struct ShapeFinder {
  void operator()(const Content& content) {
    const bool is_first = !std::exchange(has_cursor, has_cursor || !content.is_negated);
    const bool has_depth = content.depth || (is_first && content.within);
    rule->has_depth |= has_depth && !content.is_negated;
    rule->is_anchored |= has_depth || content.offset || content.ends_data;
    is_monotonic &= !content.is_negated;
  }
  void operator()(const Pcre& pcre) {
    rule->is_anchored |= !pcre.is_relative && pcre.regex->is_anchored();
    is_monotonic &= !pcre.is_negated && !pcre.regex->mentions_end();
    has_cursor = true;
  }
  void operator()(const IsDataAt& test) { is_monotonic &= !test.is_negated; }
  void operator()(const BufferSize& /*size*/) { is_monotonic = false; }
  void operator()(const Base64Decode& /*decode*/) {}
  void operator()(const auto& check) {
    rule->is_anchored |= !check.field.is_relative;
    has_cursor = true;
  }

  Rule* rule;
  bool has_cursor = false;
  bool is_monotonic = true;
};

void require_buffer(Rule& rule, const BufferInfo& buffer) {
  const std::string_view name = buffer.keyword.empty() ? "a DNS keyword" : buffer.keyword;
  if (rule.app != App::kUnknown && rule.app != buffer.app) {
    throw BadRule("{} cannot be in a rule about {}", name,
                  kAppNames[static_cast<std::size_t>(rule.app)]);
  }
  if (buffer.sender && rule.sender == opposite(*buffer.sender)) {
    throw BadRule("{} is only in what a {} sends, which contradicts another option", name,
                  buffer.sender == Role::kClient ? "client" : "server");
  }
  rule.app = buffer.app;
  if (buffer.sender) rule.sender = buffer.sender;
  rule.stage = std::max(rule.stage, buffer.stage);
}

bool is_of_icmp(const FieldTest& test) {
  return test.field >= Field::kIcmpType && test.field <= Field::kIcmpSequence;
}

// As in Suricata, these options make a rule see one segment at a time.
bool is_of_one_packet(const FieldTest& test) {
  return test.field != Field::kIpProtocol && test.field < Field::kClientBytes;
}

void settle_transport(Rule& rule) {
  const bool covers_tcp = rule.covers(Transport::kTcp);
  if (rule.app == App::kHttp || rule.app == App::kTls) {
    if (!covers_tcp)
      throw BadRule("{} is inspected only over TCP, but the rule names another protocol",
                    kAppNames[static_cast<std::size_t>(rule.app)]);
    rule.transport = Transport::kTcp;
  }
  if (rule.tcp_flags && !covers_tcp) throw BadRule("only TCP has flags");
  if (std::ranges::any_of(rule.fields, is_of_icmp) && !rule.covers(Transport::kIcmp)) {
    throw BadRule("only ICMP has itype, icode, icmp_id and icmp_seq");
  }
}

}  // namespace

bool FlagTest::admits(std::uint8_t seen) const {
  const unsigned considered = seen & ~unsigned{ignored};
  switch (mode) {
    case Mode::kExactly:
      return considered == flags;
    case Mode::kAll:
      return (considered & flags) == flags;
    case Mode::kAny:
      return (considered & flags) != 0;
    case Mode::kNotAll:
      return (considered & flags) != flags;
  }
  return false;
}

void Rule::settle() {
  bool has_header_buffer = false;
  for (const Clause& clause : clauses) {
    const BufferInfo& buffer = info_of(clause.view.buffer);
    if (buffer.app != App::kUnknown) {
      require_buffer(*this, buffer);
    } else if (buffer.id != BufferId::kPayload) {
      has_header_buffer = true;
    } else {
      has_payload = true;
      ShapeFinder finder{.rule = this};
      for (const Check& check : clause.checks) std::visit(finder, check);
      is_monotonic &= finder.is_monotonic;
    }
  }
  settle_transport(*this);

  const bool needs_packet = no_stream || has_header_buffer || tcp_flags || is_defragmented ||
                            std::ranges::any_of(fields, is_of_one_packet);
  if (needs_packet && (only_stream || stage != Stage::kNone)) {
    throw BadRule("an option about single packets, such as dsize, cannot be used with {}",
                  only_stream ? "only_stream" : "a buffer of HTTP, TLS or DNS");
  }
  const bool only_sets = std::ranges::all_of(flowbit_changes, [](const FlowbitChange& change) {
    return change.kind == FlowbitChange::Kind::kSet;
  });
  const bool has_only_header = clauses.empty() && !needs_packet && fields.empty() &&
                               flowbit_tests.empty() && only_sets && !is_established.has_value();
  if (stage != Stage::kNone) {
    scope = Scope::kMessage;
  } else if (has_payload && !needs_packet) {
    scope = Scope::kStream;
  } else if (has_only_header && app == App::kUnknown && !sender && !has_negated_address) {
    scope = Scope::kFirstPacket;
  }
  decides_flow = scope != Scope::kPacket || (has_only_header && (app != App::kUnknown || !sender));
}

}  // namespace flowshift::ids
