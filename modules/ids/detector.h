// What all flows of one `ids` share, and what each core has for itself.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "modules/ids/alert.h"
#include "modules/ids/match/confirmer.h"
#include "modules/ids/match/rule_set.h"
#include "modules/ids/match/thresholds.h"
#include "modules/ids/session.h"
#include "modules/timeouts.h"
#include "workers/nf/setup.h"

namespace flowshift::ids {

constexpr std::size_t kDeepestTunnel = 4;

struct Counters {
  explicit Counters(Setup& setup);

  CounterId alerts;
  CounterId passed;
  CounterId bytes;
  CounterId truncated;
  CounterId fragments;
  CounterId datagrams;
  CounterId fragment_conflicts;
  CounterId fragments_not_held;
  CounterId datagrams_abandoned;
  CounterId handshakes;
  CounterId midstream;
  CounterId out_of_order;
  CounterId retransmitted;
  CounterId conflicts;
  CounterId no_room;
  CounterId unplaced;
  CounterId gaps;
  CounterId gap_bytes;
  CounterId abandoned;
  CounterId suppressed;
  CounterId overflowed;
  CounterId thresholds_full;
  CounterId pcre_limit;
  CounterId encrypted_bytes;
  CounterId tunnelled;
  CounterId tunnels_not_opened;
  std::array<CounterId, 3> flows_by_app;  // Without App::kUnknown.
  std::array<CounterId, 6> by_skip_reason;
  std::vector<CounterId> by_rule;
};

struct Drops {
  explicit Drops(Setup& setup);

  Verdict rule;
  Verdict blocked_flow;
  Verdict no_room;
  Verdict conflict;
  Verdict uninspected;
};

// A rule that has matched, and acts once the packet has met all others.
struct Match {
  RuleNumber rule;
  Direction direction;
  bool decides_flow;
  std::optional<std::uint32_t> transaction;
  Text summary;
};

// Everything is sized for its limit, so nothing grows later.
struct alignas(kCacheLine) Workspace {
  static constexpr std::size_t kMostMatches = 1024;

  Workspace(const RuleSet& rules, BufferPool& pool);

  Buffers buffers;
  // Two, so that no amount of decompression can use up the rules' time.
  Budget budget;
  Budget reading_budget;
  ScanScratch scan_scratch;
  Confirmer confirmer;
  Candidates of_payload;
  Candidates of_other;  // By a header, or by a message.
  std::vector<Note> stream_notes;
  std::vector<Note> message_notes;
  Message message;
  std::vector<Match> matches;
  TextBuilder summaries;
  Reservation frames;  // A Defragmenter::Frame for each depth of tunnel.
};

// What flows hold memory in. Cores write to it: to the pools atomically, and each to its own
// workspace.
struct Pools {
  explicit Pools(Setup& setup);

  Reassembly reassembly;
  Defragmenter defragmenter;
  BufferPool buffers;
  std::deque<Workspace> workspaces;
};

struct Detector {
  explicit Detector(Setup& setup);

  mutable std::unique_ptr<Pools> pools;
  mutable std::shared_ptr<Thresholds> thresholds;
  const Inside* inside;
  Timeouts timeouts;
  std::size_t body_limit;
  std::uint64_t secret;  // For hash tables.
  std::shared_ptr<const RuleSet> rules;
  Counters counters;
  Drops drops;
  std::optional<Log<AlertEncoder::Record>> log;
};

}  // namespace flowshift::ids
