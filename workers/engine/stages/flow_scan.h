#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "workers/engine/handoff/shard_assignment.h"
#include "workers/net/address.h"
#include "workers/nf/flow.h"

namespace flowshift {

// A flow matches if it has all that is given, in its key or its alias.
struct FlowQuery {
  // A port of 0 stands for any.
  std::vector<std::variant<Endpoint4, Endpoint6>> endpoints;
  std::optional<Be16> port;
  std::optional<std::uint8_t> protocol;
  std::optional<std::uint64_t> id;
  std::optional<std::uint32_t> line;  // See LineId::key().

  bool matches(const Flow& flow) const;
};

// The control thread asks a shard's owner for copies of some of its flows, or to end them. While
// `asked` names a core, everything else here is that core's.
struct alignas(kCacheLine) FlowScan {
  static constexpr int kNobody = -1;

  enum class Action : std::uint8_t { kCopy, kEnd };

  struct Copy {
    std::vector<Flow> lines;  // Sized for an entry, by the control thread.
    bool has_state;           // False while another core was running the flow.
  };

  std::atomic<int> asked{kNobody};

  FlowQuery query;
  Action action = Action::kCopy;
  ShardId shard = 0;
  std::uint32_t cursor = 0;
  std::vector<Copy> copies;  // The first `found` are filled in.
  std::size_t found = 0;
  std::size_t ended = 0;
  ShardAssignment route;
  bool is_answered = false;  // Otherwise the shard was moving.
};

}  // namespace flowshift
