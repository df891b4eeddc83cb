#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "workers/base/ring.h"
#include "workers/chain/chain_set.h"
#include "workers/engine/handoff/hold_buffer.h"
#include "workers/engine/handoff/queue_drain.h"
#include "workers/engine/handoff/shard_assignment.h"
#include "workers/engine/io.h"
#include "workers/engine/reflex.h"
#include "workers/engine/stages/early_fragments.h"
#include "workers/engine/stages/flow_scan.h"
#include "workers/engine/stages/fragment_ids.h"
#include "workers/engine/stages/full_sweep.h"
#include "workers/engine/stages/nic_table.h"
#include "workers/engine/stages/scheduler_stats.h"
#include "workers/engine/stages/shard_jobs.h"
#include "workers/engine/stages/task_map.h"
#include "workers/engine/stats.h"
#include "workers/flow/flow_store.h"
#include "workers/flow/flow_table.h"
#include "workers/net/fragment_tracker.h"
#include "workers/nf/config.h"

namespace flowshift {

// Belongs to its owner, and changes hands with Message::kGrant.
struct alignas(kCacheLine) Shard {
  ShardAssignment route;
  FlowTable table;
  // The latest round of FullSweep that is done with it, and how far the next has come.
  std::uint64_t full_sweeps = 0;
  std::size_t buckets_swept = 0;
  std::array<std::byte, kCacheLine> padding{};

  Shard(FlowIndex index, const FlowHasher& hasher, ChangeList* changes)
      : table(index, hasher, changes) {}
};

// A lookup reads one line of it: the route without its pins, and the table's index.
static_assert(sizeof(Shard) / kCacheLine % 2 == 1, "or those lines share too few cache sets");
static_assert(offsetof(Shard, route.owner) % kCacheLine == 0);
static_assert(offsetof(Shard, table) % kCacheLine + sizeof(FlowIndex) <= kCacheLine);

// How one receive queue treats the packets of one RETA bucket.
enum class BucketState : std::uint8_t {
  kAccepted,
  kArriving,  // Held until the bucket's old queue is drained.
  kGone,      // Still forwarded, but counted as strays: their order is not assured.
};

// Belongs to its reader, and changes hands with Message::kAdopt.
struct alignas(kCacheLine) ReceiveQueue {
  QueueId id;
  std::vector<CoreId> owners;  // Where this queue's packets go, by shard.
  EarlyFragments early;
  Nanos last_read = 0;
  std::size_t full_bursts = 0;  // In a row.

  std::vector<BucketState> buckets;  // Empty without a RETA.
  HoldBuffer::Queue held;
  QueueDrain rehome_drain;
  std::vector<std::uint64_t> last_pushed;  // By core, while the queue waits for its rings.

  // See HostRoutes::receive_barrier.
  QueueDrain barrier_drain;
  std::uint64_t receive_barrier = 0;
  std::atomic<std::uint64_t> passed_receive_barrier{0};

  Counter strays;
  Counter packets;
  Counter busy_ns;
  std::vector<Counter> shard_packets;
};

// One core has two rings to another, so that nothing urgent waits behind a backlog.
enum class RingKind : std::uint8_t {
  kRegular,   // Regular packets that have been looked up. To the core itself, its class queue.
  kPriority,  // Priority packets, packets whose class is not known yet, and markers.
};

// What the control thread asks of a core.
struct Command {
  enum class Kind : std::uint8_t {
    kBegin,      // To a shard's new owner: carry out SharedState::handoffs[subject].
    kPassQueue,  // To a queue's reader: give it to `core`.
    // To a queue's reader: the steps of a rehome.
    kArm,
    kDrain,
    kRelease,
  };
  Kind kind;
  CoreId core;
  std::uint16_t subject;
};

// What a core tells the control thread.
struct Report {
  enum class Kind : std::uint8_t { kGranted, kHandoffDone, kQueueAdopted, kRehomeStepDone };
  Kind kind;
  std::uint16_t subject;
};

// Rings are sized so that markers, commands and reports always fit. Losing one would hang a
// hand-off in silence, so a fault in that sizing ends the process instead.
inline void require_room(bool sent) {
  if (!sent) std::abort();
}

// The control thread asks a core to keep no packet back, or also to read no more. Then the core
// says that it has stopped.
enum class RxState : std::uint8_t { kOpen, kFlushing, kClosing, kClosed };

// What one core shares with its host and with the control thread.
struct CoreContext {
  Io* io;
  CoreStats stats;
  Ring<Command> commands;
  Ring<Report> reports;
  Ring<LogEntry> log;
  std::atomic<RxState> rx_state{RxState::kOpen};
  // A bit for each core that has lately sent to this one; see Inbox.
  alignas(kCacheLine) std::atomic<std::uint64_t> senders{0};
  std::vector<ShardId> shards_with_ended_flows;  // From its lookups to its FlowAger.
  std::vector<Counter> unread_counters;
  Ring<LogEntry> unread_log{2};

  void note_ended_flow_in(ShardId shard) {
    if (std::ranges::count(shards_with_ended_flows, shard) == 0)
      shards_with_ended_flows.push_back(shard);
  }
  // While this is true, put off any work that may write to a log and can wait.
  bool is_log_behind() const { return log.backlog() > log.capacity() / 2; }
};

// Where shards and receive queues are, or should be.
struct Placement {
  std::vector<ShardAssignment> routes;
  std::vector<CoreId> readers;
};

// For an engine's new chains: the store of the running engine, if they can carry its flows over in
// place, and otherwise null.
using StoreOffer = std::function<std::shared_ptr<FlowStore>(const ChainSet&)>;

// Everything that cores share. All of it is allocated here, before the first packet.
class SharedState {
 public:
  // One Io per core. Throws ConfigError.
  SharedState(Config configuration, const std::vector<Io*>& ios, const Placement& placement,
              const StoreOffer& offer = {});

  FlowEntries entries() const { return memory.entries_in(*entry_array); }

  // There are no rings between two tasks.
  bool has_ring(CoreId from, CoreId to) const {
    return from == to || std::min(from, to) < config.planned_cores();
  }
  Ring<Packet>& ring(CoreId from, CoreId to, RingKind kind) const {
    return *rings_[ring_index(from, to, kind)];
  }
  bool is_done(RingPosition last) const {
    return ring(last.from, last.to, static_cast<RingKind>(last.is_priority_ring)).done() >=
           last.position;
  }
  // A task runs one class only, so all of its packets can take the regular ring.
  bool runs_priority_apart() const { return config.serves_priority_first() && tasks.empty(); }
  // Whether `owner` may use the state of a flow's functions.
  bool is_quiet_for(CoreId owner, const Flow& flow) const {
    const RingPosition last = flow.ring_position;
    return is_done(last) || (last.from == owner && last.to == owner);
  }

  Shard& shard(ShardId id) const { return shards_[id]; }
  ReceiveQueue& queue(QueueId id) const { return *queues_[id]; }
  CoreContext& core_context(CoreId id) const { return *core_contexts_[id]; }
  std::size_t queue_count() const { return queues_.size(); }

  // For calling functions on that core, or on the control thread while none runs. What they count
  // and log in the muted one goes nowhere.
  Context context(CoreId core) const;
  Context muted_context(CoreId core) const;
  // The peer accounts for the flows of which this worker has only copies.
  Context context_for(CoreId core, const Flow& flow) const {
    return store->is_passive(flow) ? muted_context(core) : context(core);
  }

  // Whether the flow's chain, state and action are still those of the former engine. Then only its
  // keys may be used, until the carrier has had it.
  bool is_former(const Flow& flow) const {
    return is_carrying() && memory.marks(memory.number_of(flow)).generation != generation;
  }
  bool is_carrying() const { return carrier.load(std::memory_order_relaxed) != nullptr; }

  // Any thread, after publishing work for the core: ends the sleep of the thread that polls it.
  void wake(CoreId core) const;
  void wake_planned_cores() const;

  // Whether some chain is cacheable, and nothing else has to see every packet.
  bool caches_actions() const;
  // For the owner of the flow's shard, before it uses the entry for anything but its key.
  void revoke_action(CoreId core, Flow& flow) const {
    if (flow.has_action()) settle(core, flow);
  }
  // The same for all flows, once the cores have halted.
  void revoke_all_actions() const;
  // Once the cores have halted, and no packet is inside.
  void close_ended_flows() const;
  // Has the functions count what the action has forwarded.
  void credit_pending(CoreId core, CachedAction& action) const;
  // Under the packet's chain and class, which must be set. `core` is the caller.
  void count_for_class(CoreId core, const Packet& packet, Verdict reason) const;
  // The same for a packet that has not been looked up, and perhaps not parsed.
  void count_for_likely_class(CoreId core, Packet packet, Verdict reason, bool is_marked) const;

  // For the control thread.
  void command(CoreId core, Command command) const;
  void set_rx_states(RxState rx_state) const;
  // Packets that have been read, and neither sent nor dropped. It may overstate while cores run.
  std::uint64_t packets_inside() const;
  std::uint64_t packets_gone() const;
  // Each entry of the counter registry, over all cores and logs.
  std::vector<std::uint64_t> counter_totals() const;

  // How full a ring may be for a packet to enter. What is left over is kept for markers.
  std::size_t regular_limit() const { return config.ring_size; }
  std::size_t priority_limit() const { return config.ring_size + config.ring_size / 8; }

  // Enlarges the rings so that none fills while the host keeps at most the returned number of
  // packets inside the engine.
  static std::size_t make_lossless(Config& config, std::size_t queues);

  const Config config;
  const ChainSet chains;
  const FlowHasher hasher;
  const std::shared_ptr<FlowStore> borrowed_store;  // The former engine's, or null.
  const std::shared_ptr<FlowStore> store;           // `borrowed_store`, or else a new one.
  FlowMemory& memory;                               // The store's.
  // The array that `memory` uses while this engine runs.
  const std::shared_ptr<EntryArray> entry_array;
  // The control thread sets `carrier` and `generation` before the cores start, and clears `carrier`
  // once every flow has been carried over.
  std::atomic<FlowCarrier*> carrier{nullptr};
  std::uint32_t generation = 0;
  // Only for the control thread: what earlier engines have counted, by this one's counter registry.
  std::vector<std::uint64_t> former_counts;
  CounterSets counter_sets;
  FragmentTracker fragments;
  const FragmentIds fragment_ids;
  FullSweep full_sweep;
  FlowScan flow_scan;
  ShardJobs jobs;
  const std::unique_ptr<NicTable> nic;  // Null without a SmartNIC.
  const TaskMap tasks;
  SchedulerStats scheduler_stats;
  Reflex reflex;
  // The control thread writes these before a change begins, and leaves them until it has ended.
  std::vector<Handoff> handoffs;        // By shard.
  std::vector<QueueId> rehome_targets;  // By bucket; kNoQueue for one that stays.

 private:
  std::size_t ring_index(CoreId from, CoreId to, RingKind kind) const {
    return 2 * (from * config.cores + to) + static_cast<std::size_t>(kind);
  }
  std::shared_ptr<FlowStore> make_store() const;
  void settle(CoreId core, Flow& flow) const;

  mutable std::vector<Shard> shards_;
  std::vector<std::unique_ptr<ReceiveQueue>> queues_;
  std::vector<std::unique_ptr<CoreContext>> core_contexts_;
  std::vector<std::unique_ptr<Ring<Packet>>> rings_;
};

}  // namespace flowshift
