#include "modules/ids/stream_matching.h"

namespace flowshift::ids {
namespace {

// Suricata inspects a stream in chunks of this size, and a rule alerts once for a chunk.
constexpr std::int32_t kChunk = 2560;
constexpr std::size_t kMostMatchNotes = 256;

std::int32_t distance_between(Sequence from, Sequence to) {
  return static_cast<std::int32_t>(to - from);
}

}  // namespace

void StreamMatching::scan(Text payload) {
  workspace_.of_payload.clear();
  group_.scan(payload, workspace_.scan_scratch, workspace_.of_payload);
}

void StreamMatching::match_segment(Text payload, Sequence end) {
  Candidates& candidates = workspace_.of_payload;
  scan(payload);
  candidates.keep_if(
      [&](RuleNumber number) { return matching_.rules.rules[number].admits(facts_.heading); });
  for (const RuleNumber number : candidates.sorted()) {
    const Rule& rule = matching_.rules.rules[number];
    const bool is_for_stream = rule.scope == Scope::kStream;
    if (is_for_stream && (!rule.is_anchored || rule.only_stream)) continue;
    if (is_for_stream && rule.action == Action::kAlert && last_match_of(number) == end) continue;
    if (!matching_.holds(rule, facts_) ||
        !matching_.confirm_payload(rule, facts_, {.text = payload}))
      continue;
    is_for_stream ? report(number, end) : matching_.report(number, facts_);
  }
}

// A segment by itself cannot show that something is missing from the stream.
void StreamMatching::match_alone(Text payload, Sequence end, bool is_for_stream) {
  scan(payload);
  for (const RuleNumber number : workspace_.of_payload.sorted()) {
    const Rule& rule = matching_.rules.rules[number];
    if (rule.scope != Scope::kStream || rule.is_anchored || !rule.is_monotonic ||
        (rule.only_stream && !is_for_stream) || !rule.admits(facts_.heading) ||
        !matching_.holds(rule, facts_)) {
      continue;
    }
    // It may be another copy of the bytes that matched.
    const std::optional<Sequence> matched = last_match_of(number);
    const bool is_repeat = matched && precedes(end - payload.size(), *matched + kChunk) &&
                           distance_between(end, *matched) < (1 << 20);
    if (is_repeat && rule.action == Action::kAlert) continue;
    if (matching_.confirm_payload(rule, facts_, {.text = payload})) report(number, end);
  }
}

// Finds the fast patterns that end after the window's first `old` bytes.
void StreamMatching::scan_window(const Subject& window, std::size_t old, bool is_scanned) {
  Candidates& candidates = workspace_.of_payload;
  const Text text = window.text;
  const bool rescans = std::exchange(half_.must_rescan, false) && old != 0;
  const std::size_t seam = rescans ? 0 : old - std::min(old, Literal::kLongest - 1);
  if (!is_scanned) {
    candidates.clear();
    candidates.add(group_.unfiltered);
  }
  if (!is_scanned || old != 0) {
    const std::size_t count = is_scanned ? old + Literal::kLongest - 1 - seam : Text::npos;
    group_.anywhere.scan(text.substr(seam, count), workspace_.scan_scratch, candidates);
  }
  // Such a pattern may lie further on in a later message, or in a segment by itself, but rules mean
  // the start of the stream.
  if (window.base == 0 && (old == 0 ? !is_scanned : old < Literal::kNearStart || rescans)) {
    group_.near_start.scan(text.substr(0, Literal::kNearStart), workspace_.scan_scratch,
                           candidates);
  }
}

void StreamMatching::match_window(const Subject& window, std::size_t fresh, Sequence end,
                                  bool is_scanned) {
  const Text text = window.text;
  const std::size_t old = text.size() - fresh;
  scan_window(window, old, is_scanned);
  note_candidates(window, end);

  const Sequence start = end - text.size();
  for (const RuleNumber number : workspace_.of_payload.sorted()) {
    const Rule& rule = matching_.rules.rules[number];
    if (!matching_.holds(rule, facts_)) continue;
    Subject subject = window;
    // Bytes that have matched do not match again.
    const std::int32_t used = distance_between(start, last_match_of(number).value_or(start));
    if (used > 0 && used < std::ssize(text) + kChunk) {
      if (rule.action == Action::kAlert && std::cmp_less(old, used + kChunk)) continue;
      if (std::cmp_less_equal(used, text.size())) {
        subject = {.text = text.substr(used), .base = window.base + used, .is_last = false};
      }
    }
    if (!subject.text.empty() && matching_.confirm_payload(rule, facts_, subject))
      report(number, end);
  }
}

// Adds the candidates of earlier segments, and makes the notes for later ones.
void StreamMatching::note_candidates(const Subject& window, Sequence end) {
  Candidates& candidates = workspace_.of_payload;
  std::vector<Note>& notes = workspace_.stream_notes;
  notes.clear();
  candidates.keep_if([&](RuleNumber number) {
    const Rule& rule = matching_.rules.rules[number];
    const bool is_wanted =
        rule.scope == Scope::kStream && rule.admits(facts_.heading) &&
        (rule.app == App::kUnknown || facts_.app == App::kUnknown || rule.app == facts_.app) &&
        (!rule.has_depth || window.base == 0);
    if (is_wanted) notes.push_back({.rule = number, .value = end});
    return is_wanted;
  });
  const Sequence start = end - window.text.size();
  for (const Note& note : workspace_.buffers.items<Note>(half_.pending)) {
    if (candidates.has(note.rule) || !precedes(start, note.value)) continue;
    candidates.add(note.rule);
    notes.push_back(note);
  }
}

void StreamMatching::keep_notes() {
  if (workspace_.buffers.assign(half_.pending, bytes_of_items(std::span(workspace_.stream_notes))))
    return;
  workspace_.buffers.clear(half_.pending);
  half_.must_rescan = true;
}

std::optional<Sequence> StreamMatching::last_match_of(RuleNumber number) const {
  const std::span notes = workspace_.buffers.items<Note>(half_.matched);
  const auto found = std::ranges::find(notes, number, &Note::rule);
  return found == notes.end() ? std::nullopt : std::optional(found->value);
}

// Without a note, the worst is that an alert is repeated.
void StreamMatching::report(RuleNumber number, Sequence end) {
  matching_.report(number, facts_);
  Buffers& buffers = workspace_.buffers;
  const std::span notes = buffers.items<Note>(half_.matched);
  if (const auto found = std::ranges::find(notes, number, &Note::rule); found != notes.end()) {
    found->value = end;
    return;
  }
  if (notes.size() == kMostMatchNotes) buffers.erase(half_.matched, 0, sizeof(Note));
  buffers.append(half_.matched, bytes_of_item(Note{.rule = number, .value = end}));
}

}  // namespace flowshift::ids
