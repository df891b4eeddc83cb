#include "workers/engine/shared_state.h"

#include <algorithm>
#include <utility>

#include "workers/engine/stages/unordered.h"

namespace flowshift {
namespace {

constexpr std::size_t kLogEntries = 1U << 16U;

// A hand-off has at most two markers in one ring at a time, and a queue's move has one.
std::size_t marker_slots(const Config& config, std::size_t queues) {
  return 2 * config.shards + queues;
}

// Slots that hold no packet which is still inside the engine.
std::size_t spare_slots(const Config& config, std::size_t queues) {
  return marker_slots(config, queues) + kBatch + (config.scheduling.unordered ? kUnorderedLead : 0);
}

// Every reader may use up a credit that it took just before the window closed, and a batch more.
Config with_room_for_backpressure(Config config, std::size_t queues) {
  if (!config.backpressure) return config;
  check_limits(config);
  config.window = std::min({config.ring_size, config.hold_size, kMaxRingSize / 2}) / 2;
  const std::size_t most_inside = 2 * config.window + config.cores * (kBatch + 1);
  config.hold_size = std::max(config.hold_size, most_inside);
  config.ring_size = std::max(config.ring_size, most_inside + spare_slots(config, queues));
  return config;
}

// A flood of regular flows leaves this many entries to priority ones, if there is such a class. The
// reserve is kept even without that class, since a change of chains may add it.
std::size_t reserve_for_priority(const Config& config) {
  constexpr std::size_t kOneIn = 16;
  return config.max_flows / kOneIn;
}

// A flow's set mostly differs from another's by one counter, such as that of its backend.
std::size_t counter_sets_for(const ChainSet& chains) {
  return std::min(std::bit_ceil(8 * chains.counter_registry().entries().size()),
                  std::size_t{1} << CachedAction::kCounterSetBits);
}

}  // namespace

SharedState::SharedState(Config configuration, const std::vector<Io*>& ios,
                         const Placement& placement, const StoreOffer& offer)
    : config(with_room_for_backpressure(std::move(configuration), placement.readers.size())),
      chains(config),
      hasher(config.seed),
      borrowed_store(offer ? offer(chains) : nullptr),
      store(borrowed_store ? borrowed_store : make_store()),
      memory(store->memory),
      entry_array(memory.array_for(chains.flow_size())),
      former_counts(chains.counter_registry().entries().size()),
      counter_sets(caches_actions() ? counter_sets_for(chains) : 0),
      fragments(hasher),
      fragment_ids(hasher),
      jobs(config.shards),
      nic(config.nic_slots != 0 ? std::make_unique<NicTable>(config.nic_slots, config.cores)
                                : nullptr),
      tasks(config),
      scheduler_stats(config),
      reflex(config.cores),
      handoffs(config.shards),
      rehome_targets(config.buckets, kNoQueue) {
  std::vector<CoreId> owners;
  for (const ShardAssignment& route : placement.routes) {
    ChangeList* const changes =
        config.replicates_flows() ? &store->changes[shards_.size()] : nullptr;
    const FlowIndex index = borrowed_store ? FlowIndex(memory, {}) : FlowIndex(memory);
    shards_.emplace_back(index, hasher, changes).route = route;
    owners.push_back(route.owner);
  }
  const std::size_t queues = placement.readers.size();
  for (std::size_t id = 0; id < queues; ++id) {
    queues_.emplace_back(new ReceiveQueue{.id = static_cast<QueueId>(id),
                                          .owners = owners,
                                          .buckets = std::vector<BucketState>(config.buckets),
                                          .last_pushed = std::vector<std::uint64_t>(config.cores),
                                          .shard_packets = padded_counters(config.shards)});
  }
  for (Io* io : ios) {
    core_contexts_.emplace_back(new CoreContext{
        .io = io,
        .stats = CoreStats(chains.counter_registry(), chains.size(), counter_sets.capacity()),
        .commands = Ring<Command>(config.shards + queues),
        .reports = Ring<Report>(2 * config.shards + queues),
        .log = Ring<LogEntry>(chains.logs().empty() ? 1 : kLogEntries),
        .unread_counters = padded_counters(chains.counter_registry().entries().size())});
  }
  rings_.resize(2 * config.cores * config.cores);
  for (const CoreId from : core_ids(config.cores)) {
    for (const CoreId to : core_ids(config.cores)) {
      if (!has_ring(from, to)) continue;
      for (const RingKind kind : {RingKind::kRegular, RingKind::kPriority}) {
        rings_[ring_index(from, to, kind)] =
            std::make_unique<Ring<Packet>>(priority_limit() + marker_slots(config, queues));
      }
    }
  }
}

std::shared_ptr<FlowStore> SharedState::make_store() const {
  return std::make_shared<FlowStore>(config, config.max_flows, chains.flow_size(),
                                     FlowIndex::bytes_for(2 * config.max_flows, config.shards),
                                     caches_actions(), reserve_for_priority(config));
}

Context SharedState::context(CoreId core) const {
  CoreContext& own = core_context(core);
  return {core, *own.io, own.stats.named.data(), own.log};
}

Context SharedState::muted_context(CoreId core) const {
  CoreContext& own = core_context(core);
  return {core, *own.io, own.unread_counters.data(), own.unread_log};
}

// Io::wake() has a fence, so a thread that gets the core after the last look here sees the work.
void SharedState::wake(CoreId core) const {
  CoreId thread = 0;
  do {
    thread = reflex.thread_of(core);
    core_context(thread).io->wake();
  } while (thread != reflex.thread_of(core));
}

void SharedState::command(CoreId core, Command command) const {
  require_room(core_context(core).commands.try_send(command));
  wake(core);
}

void SharedState::set_rx_states(RxState rx_state) const {
  for (const CoreId core : core_ids(config.planned_cores())) {
    core_context(core).rx_state.store(rx_state);
    wake(core);
  }
}

void SharedState::wake_planned_cores() const {
  for (const CoreId core : core_ids(config.planned_cores())) wake(core);
}

bool SharedState::caches_actions() const {
  return config.allows_action_cache && chains.has_cacheable_chain() &&
         chains.steering().lines().empty() && !config.reframer && config.scheduling.tasks == 0 &&
         config.nic_slots == 0;
}

void SharedState::credit_pending(CoreId core, CachedAction& action) const {
  Context own = context(core);
  Flow& flow = memory.entries().flow_of(action);
  for (const Direction direction : {Direction::kForward, Direction::kReply}) {
    const std::uint32_t pending = std::exchange(action.pending[static_cast<int>(direction)], 0);
    if (pending == 0) continue;
    const NicCount count{.packets = pending / CachedAction::kOnePacket,
                         .bytes = pending % CachedAction::kOnePacket};
    chains[flow.chain].credit(flow, direction, count, own);
  }
}

void SharedState::settle(CoreId core, Flow& flow) const {
  CachedAction& action = memory.entries().action_of(flow);
  credit_pending(core, action);
  flow.last_seen = action.last_seen;
  flow.last_sequence = action.last_sequence;
  flow.ring_position = {};
  action = {};
}

void SharedState::revoke_all_actions() const {
  for (const CachedAction& action : memory.actions_ever_used()) {
    if (action.ingress != 0) settle(0, memory.entries().flow_of(action));
  }
}

void SharedState::close_ended_flows() const {
  const Nanos time = core_context(0).io->time_of_day();
  for (std::size_t id = 0; id < shards_.size(); ++id) {
    FlowTable& table = shards_[id].table;
    table.close_ended([&](Flow& flow, Ending ending) {
      Closing closing(context_for(0, flow), static_cast<ShardId>(id), flow, ending, time,
                      table.leaves_alias(flow));
      chains[flow.chain].close(closing, flow);
      return true;
    });
  }
}

void SharedState::count_for_class(CoreId core, const Packet& packet, Verdict reason) const {
  const CounterRegistry::Entry& entry =
      chains.counter_registry().entries()[static_cast<std::size_t>(reason)];
  const std::size_t row =
      CoreStats::latency_index(packet.chain, packet.priority && packet.chain < chains.size());
  core_context(core).stats.class_drops[row][entry.reason_index].add();
}

void SharedState::count_for_likely_class(CoreId core, Packet packet, Verdict reason,
                                         bool is_marked) const {
  const auto [chain, priority] = chains.likely_class_of(packet);
  packet.chain = chain;
  packet.priority = priority || is_marked;
  count_for_class(core, packet, reason);
}

std::vector<std::uint64_t> SharedState::counter_totals() const {
  std::vector<std::uint64_t> totals = former_counts;
  const auto add = [&](CounterId id, std::uint64_t amount) {
    totals[static_cast<std::size_t>(id)] += amount;
  };
  // In the registry's order, which a function may rely on.
  for (std::size_t i = 0; i < totals.size(); ++i) {
    for (const auto& core : core_contexts_) totals[i] += core->stats.named[i].get();
  }
  counter_sets.for_each([&](std::size_t number, const CounterSet& set) {
    for (std::size_t direction = 0; direction < set.size(); ++direction) {
      NicCount count;
      for (const auto& core : core_contexts_) {
        const Tally& tally = core->stats.tallies[2 * number + direction];
        count += {.packets = tally.packets.get(), .bytes = tally.bytes.get()};
      }
      set[direction].share_out(count, add);
    }
  });
  for (const auto& log : chains.logs()) add(log->lost_counter(), log->unwritten.get());
  return totals;
}

std::uint64_t SharedState::packets_gone() const {
  std::uint64_t gone = 0;
  for (const auto& core_context : core_contexts_) {
    gone += core_context->stats.packets_out.get() + core_context->stats.dropped.get();
  }
  return gone;
}

std::uint64_t SharedState::packets_inside() const {
  const std::uint64_t gone = packets_gone();
  std::uint64_t come = 0;
  for (const auto& queue : queues_) come += queue->packets.get();
  return come - std::min(gone, come);
}

// Besides the packets inside, a ring holds markers and the slots of one batch that has moved on.
std::size_t SharedState::make_lossless(Config& config, std::size_t queues) {
  check_limits(config);
  config.lossless = true;
  const std::size_t window = std::min({config.ring_size, config.hold_size, kMaxRingSize / 2});
  config.ring_size = window + spare_slots(config, queues);
  return window;
}

}  // namespace flowshift
