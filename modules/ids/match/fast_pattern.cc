#include "modules/ids/match/fast_pattern.h"

#include <bitset>

#include "modules/ids/rules/regex.h"

namespace flowshift::ids {
namespace {

// Roughly, how seldom traffic has these bytes.
int rarity_of(Text bytes) {
  std::bitset<256> seen;
  int rarity = 0;
  for (const char c : bytes) {
    const auto byte = static_cast<std::uint8_t>(to_lower(c));
    const bool is_common = is_letter(c) || byte == 0 || byte == 0xff || is_space(c);
    const int when_new = is_common ? 3 : 4;
    rarity += seen[byte] ? 1 : when_new;
    seen.set(byte);
  }
  return rarity;
}

// Nearly every message has one of the few values of these.
bool has_few_values(BufferId buffer) {
  using enum BufferId;
  return buffer == kMethod || buffer == kStatusCode || buffer == kStatusMessage ||
         buffer == kProtocol || buffer == kHeaderNames || buffer == kConnection;
}

class Chooser {
 public:
  explicit Chooser(const Rule& rule) : rule_(&rule) {
    for (const FieldTest& test : rule.fields) {
      if (test.field == Field::kPayloadSize && !test.bounds.is_negated) longest_ = test.bounds.most;
    }
  }

  std::optional<FastPattern> choose() {
    for (const Clause& clause : rule_->clauses) {
      const BufferInfo& buffer = info_of(clause.view.buffer);
      const bool is_packet_header = buffer.app == App::kUnknown && buffer.id != BufferId::kPayload;
      // A body is scanned piece by piece, which a transform would not allow.
      const bool is_changed_body = buffer.stage == Stage::kBody && !clause.view.transforms.empty();
      if (!is_packet_header && !is_changed_body) consider(clause);
    }
    return std::move(best_);
  }

 private:
  struct Ends {
    std::int64_t earliest;
    std::int64_t latest;
  };
  static constexpr Ends kUnknown{.earliest = 0, .latest = Literal::kAnywhere};

  // Where the content may end, if the one before it ends within `before`.
  static Ends ends_of(const Content& content, Ends before) {
    const bool is_relative = content.is_relative();
    const Operand skip = (is_relative ? content.distance : content.offset).value_or(Operand{});
    const std::optional<Operand>& room = is_relative ? content.within : content.depth;
    if (skip.variable || !room || room->variable) return kUnknown;
    if (!is_relative) before = {};
    if (before.latest == kUnknown.latest) return kUnknown;
    return {.earliest = std::max<std::int64_t>(
                before.earliest + skip.constant + std::ssize(content.bytes), 0),
            .latest = std::clamp<std::int64_t>(before.latest + skip.constant + room->constant, 0,
                                               kUnknown.latest)};
  }

  void consider(const Clause& clause) {
    Ends ends{};
    for (const Check& check : clause.checks) {
      if (std::holds_alternative<Base64Decode>(check)) return;
      if (const auto* content = std::get_if<Content>(&check)) {
        if (content->is_negated) continue;
        ends = ends_of(*content, ends);
        const bool is_whole = content->fast_pattern.value_or(content->bytes) == content->bytes;
        offer(clause.view, content->fast_pattern.value_or(content->bytes), content->nocase,
              {.earliest = is_whole ? ends.earliest : 0, .latest = ends.latest},
              content->fast_pattern ? 1000 : 0);
      } else if (const auto* pcre = std::get_if<Pcre>(&check)) {
        if (pcre->is_negated) continue;
        ends = kUnknown;
        offer(clause.view, pcre->regex->literal(), true, ends, -6);
      } else if (!std::holds_alternative<ByteTest>(check)) {
        ends = kUnknown;
      }
    }
  }

  void offer(const View& view, Text bytes, bool nocase, Ends ends, int bonus) {
    if (bytes.empty()) return;
    Literal literal{.bytes = std::string(last(bytes, Literal::kLongest)), .nocase = nocase};
    if (nocase) std::ranges::transform(literal.bytes, literal.bytes.begin(), to_lower);
    ends.latest = std::min(ends.latest, longest_);
    int score = rarity_of(literal.bytes) + bonus;
    if (rule_->scope != Scope::kMessage && std::cmp_less_equal(ends.latest, Literal::kNearStart)) {
      literal.earliest_end = ends.earliest;
      literal.latest_end = ends.latest;
      score += 10;
    }
    if (has_few_values(view.buffer)) score /= 4;
    if (best_ && score <= best_score_) return;
    best_ = {.view = view, .literal = std::move(literal)};
    best_score_ = score;
  }

  const Rule* rule_;
  std::int64_t longest_ = Literal::kAnywhere;
  std::optional<FastPattern> best_;
  int best_score_ = 0;
};

}  // namespace

std::optional<FastPattern> fast_pattern_of(const Rule& rule) { return Chooser(rule).choose(); }

}  // namespace flowshift::ids
