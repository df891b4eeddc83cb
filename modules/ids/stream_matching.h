// Tries the rules about TCP payloads. They see a window on the stream, which ends with the latest
// segment. Only new bytes are scanned: a rule whose fast pattern is found is noted, and is
// confirmed with each segment for as long as the pattern is in the window.
#pragma once

#include "modules/ids/matching.h"

namespace flowshift::ids {

// How far back from a segment the window reaches.
constexpr std::size_t kHistory = 4096;

class StreamMatching {
 public:
  StreamMatching(Matching& matching, const Facts& facts)
      : matching_(matching),
        workspace_(matching.workspace),
        facts_(facts),
        half_(matching.session.half(facts.direction)),
        group_(matching.rules.payload_group(facts.heading)) {}

  // The rules about single segments, and those that count from the start of one. It leaves the
  // segment's candidates in the workspace.
  void match_segment(Text payload, Sequence end);
  // The other stream rules, for a segment that the stream does not take as it is.
  // `is_for_stream` is false if no receiver would take it.
  void match_alone(Text payload, Sequence end, bool is_for_stream);

  // `fresh` bytes at its end are new. `is_scanned` says that they are the segment of
  // match_segment().
  void match_window(const Subject& window, std::size_t fresh, Sequence end, bool is_scanned);
  // After that, unless the window is given up.
  void keep_notes();

 private:
  void scan(Text payload);
  void scan_window(const Subject& window, std::size_t old, bool is_scanned);
  void note_candidates(const Subject& window, Sequence end);
  std::optional<Sequence> last_match_of(RuleNumber number) const;
  void report(RuleNumber number, Sequence end);

  Matching& matching_;
  Workspace& workspace_;
  const Facts& facts_;
  Half& half_;
  const PayloadGroup& group_;
};

}  // namespace flowshift::ids
