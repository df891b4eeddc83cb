// What all flows of one `ids` share, and what each keeps for itself.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "modules/ids/alert.h"
#include "modules/ids/connection.h"
#include "modules/ids/rule_set.h"
#include "workers/nf/setup.h"
#include "workers/nf/tcp_state.h"

namespace flowshift::ids {

enum class Standing : std::uint8_t { kInspected, kPassed, kBlocked };

// Behind it lie, for each role, a Matcher's stream, and a bit for each rule that has alerted.
struct alignas(Matcher::kAlignment) FlowState {
  Connection connection;
  TcpState tcp;
  Standing standing;
  std::uint32_t alerts;
  // Fingerprints: of the rule set, and of the rule that passed or blocked the flow.
  std::uint32_t rule_set;
  std::uint32_t decider;
};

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
  std::vector<CounterId> by_rule;
};

struct Drops {
  explicit Drops(Setup& setup);

  Verdict rule;
  Verdict blocked_flow;
  Verdict no_room;
  Verdict conflict;
};

struct Detector {
  explicit Detector(Setup& setup);

  std::size_t stream_offset(Role role) const { return role == Role::kClient ? 0 : server_stream; }
  std::size_t alerted_offset(Role role) const {
    return alerted + (role == Role::kClient ? 0 : Bits::bytes_for(rules->rules.size()));
  }

  // Cores write to these: to the pools atomically, and each to its own workspace and frame.
  mutable Reassembly reassembly;
  mutable Defragmenter defragmenter;
  mutable std::vector<Workspace> workspaces;
  Reservation frames;  // A Defragmenter::Frame for each core.
  const Inside* inside;

  std::shared_ptr<const RuleSet> rules;
  // Offsets into the bytes behind a FlowState.
  std::size_t server_stream;
  std::size_t alerted;
  std::size_t extra_state;

  Counters counters;
  Drops drops;
  std::optional<Log<AlertEncoder::Record>> log;
};

}  // namespace flowshift::ids
