#include "modules/ids/message_inspection.h"

#include "modules/ids/match/transforms.h"

namespace flowshift::ids {
namespace {

// The values of notes. A rule alerts once for a message.
constexpr std::uint32_t kWaiting = 0;
constexpr std::uint32_t kDone = 1;

bool may_match_later(const Rule& rule) { return rule.stage == Stage::kBody || rule.has_payload; }

}  // namespace

MessageInspection::MessageInspection(Matching& matching, const Facts& facts, App app)
    : matching_(matching),
      workspace_(matching.workspace),
      facts_(facts),
      half_(matching.session.half(facts.direction)),
      group_(matching.rules.for_messages(app, facts.heading.sender)),
      reading_{.sender = facts.heading.sender,
               .requests = matching.session.requests,
               .hears_both_ends = matching.session.connection.has_heard(opposite(facts.direction)),
               .wanted = group_.buffers,
               .body_limit = group_.reads_body ? matching.visit.detector.body_limit : 0,
               .shows_each_piece = group_.acts_in_body,
               .buffers = workspace_.buffers,
               .message = workspace_.message,
               .sink = *this,
               .budget = workspace_.reading_budget} {}

void MessageInspection::note(SkipReason what, std::size_t count) {
  matching_.note(what, count, !group_.scans.empty() || !group_.unfiltered.empty());
}

void MessageInspection::inspect(const Message& message) {
  Candidates& candidates = workspace_.of_other;
  std::vector<Note>& notes = workspace_.message_notes;
  if (message.starts_over) half_.shown = Stage::kNone;
  matching_.attribute(message, facts_.direction);
  find_candidates(message);

  for (const RuleNumber number : candidates.sorted()) {
    const Rule& rule = matching_.rules.rules[number];
    const bool is_due =
        rule.stage <= message.stage && (message.is_due || rule.action != Action::kAlert);
    if (is_due && confirm(rule, message)) {
      matching_.report(number, facts_, &message);
      notes.push_back({.rule = number, .value = kDone});
    } else if (!is_due || may_match_later(rule)) {
      notes.push_back({.rule = number, .value = kWaiting});
    }
  }

  if (message.is_complete) {
    notes.clear();
    ++half_.messages;
  }
  half_.shown = message.is_complete ? Stage::kNone : message.stage;
  if (!workspace_.buffers.assign(half_.waiting, bytes_of_items(std::span(notes)))) {
    note(SkipReason::kNoMemory, 1);
  }
}

// Leaves the notes on the rules that are done.
void MessageInspection::find_candidates(const Message& message) {
  Candidates& candidates = workspace_.of_other;
  candidates.clear();
  if (half_.shown == Stage::kNone) candidates.add(group_.unfiltered);
  for (const auto& [view, prefilter] : group_.scans) {
    const bool grows = view.buffer == BufferId::kPayload || view.buffer == BufferId::kFileData;
    if (!grows && info_of(view.buffer).stage <= half_.shown) continue;
    message.any_of(view.buffer, [&, &view = view, &prefilter = prefilter](Text text) {
      TextBuilder& out = workspace_.message.text;
      const std::size_t mark = out.size();
      text = grows ? last(text, message.fresh + Literal::kLongest - 1)
                   : transformed(text, view.transforms, out);
      prefilter.scan(text, workspace_.scan_scratch, candidates);
      out.cut_to(mark);
      workspace_.reading_budget.spend(40 + text.size());
      return false;
    });
  }

  std::vector<Note>& done = workspace_.message_notes;
  done.clear();
  for (const Note& note : workspace_.buffers.items<Note>(half_.waiting)) {
    note.value == kDone ? done.push_back(note) : candidates.add(note.rule);
  }
  std::ranges::sort(done, {}, &Note::rule);
  candidates.keep_if([&](RuleNumber number) {
    return matching_.rules.rules[number].admits(facts_.heading) &&
           !std::ranges::binary_search(done, number, {}, &Note::rule);
  });
}

bool MessageInspection::confirm(const Rule& rule, const Message& message) {
  Facts facts = facts_;
  facts.app = message.app;
  return matching_.holds(rule, facts) && matching_.confirm(rule, [&](const Clause& clause,
                                                                     Budget& budget) {
    const bool is_body = info_of(clause.view.buffer).stage == Stage::kBody;
    return message.any_of(is_body ? BufferId::kFileData : clause.view.buffer, [&](Text text) {
      const Subject subject{.text = text,
                            .base = is_body ? static_cast<std::int64_t>(message.body_base) : 0,
                            .is_last = !is_body || message.is_complete};
      return workspace_.confirmer.confirm(clause, subject, budget);
    });
  });
}

}  // namespace flowshift::ids
