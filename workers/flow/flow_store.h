#pragma once

#include <atomic>
#include <deque>

#include "workers/flow/change_list.h"
#include "workers/flow/flow_memory.h"

namespace flowshift {

// What holds the flows. It outlasts an engine whose successor carries them over in place.
struct FlowStore {
  // The arguments after the first are FlowMemory's.
  explicit FlowStore(const Config& config, auto... arguments)
      : memory(arguments...), may_have_passive_flows(config.replicates_flows()) {
    // A fifth of a second at the highest rate of new flows.
    constexpr std::size_t kListedInAll = std::size_t{1} << 19U;
    constexpr std::size_t kLeastListed = 4096;
    while (config.streams_flows() && changes.size() < config.shards) {
      changes.emplace_back(memory, std::max(kListedInAll / config.shards, kLeastListed));
    }
  }

  bool is_passive(const Flow& flow) const {
    return may_have_passive_flows && memory.marks(memory.number_of(flow)).is_passive;
  }
  // The peer says when its flows end, so a copy of one begins to age when the peer falls silent.
  void keep_if_passive(Flow& flow, Millis now) const {
    if (!is_passive(flow)) return;
    const Millis heard = peer_heard.load(std::memory_order_relaxed);
    if (time_since(heard, now) < flow.idle_time(now)) flow.last_seen = heard;
  }
  // For longer than TCP's longest wait between two retransmissions.
  void reset_lost_connections(Nanos now) { resets_until = now + 5 * kMinute; }

  FlowMemory memory;
  const bool may_have_passive_flows;
  std::deque<ChangeList> changes;  // By shard; none unless Config::streams_flows().
  // The control thread writes the rest. This is in flow time.
  std::atomic<Millis> peer_heard{0};
  // A successor wants the passive flows' changes too. Only while no job is running.
  bool lists_passive_flows = false;
  // Until then, a refused TCP segment may be of a connection that was lost, and gets a reset.
  std::atomic<Nanos> resets_until{0};
};

}  // namespace flowshift
