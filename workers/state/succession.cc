#include "workers/state/succession.h"

namespace flowshift {
namespace {

void carry_core(const CoreStats& from, CoreStats& to) {
  for (const auto counter :
       {&CoreStats::packets_out, &CoreStats::bytes_out, &CoreStats::dropped, &CoreStats::executed,
        &CoreStats::cached, &CoreStats::offloaded, &CoreStats::reordered,
        &CoreStats::input_reordered, &CoreStats::flows, &CoreStats::evicted, &CoreStats::busy_ns}) {
    (to.*counter).add((from.*counter).get());
  }
  for (const auto counter : {&PollSums::polls, &PollSums::packets, &PollSums::squared_packets,
                             &PollSums::nanos, &PollSums::packet_nanos}) {
    (to.polls.*counter).add((from.polls.*counter).get());
  }
  to.pauses.merge(from.pauses);
}

void carry_queue(const ReceiveQueue& from, ReceiveQueue& to) {
  for (const auto counter :
       {&ReceiveQueue::strays, &ReceiveQueue::packets, &ReceiveQueue::busy_ns}) {
    (to.*counter).add((from.*counter).get());
  }
  for (std::size_t i = 0; i < from.shard_packets.size(); ++i) {
    to.shard_packets[i].add(from.shard_packets[i].get());
  }
}

void carry_class(const SharedState& former, const CoreStats& from, std::size_t from_row,
                 const SharedState& next, CoreStats& to, std::size_t to_row) {
  to.latencies[to_row].merge(from.latencies[from_row]);
  const CounterRegistry& counter_registry = next.chains.counter_registry();
  const std::vector<std::string>& reasons = former.chains.counter_registry().reasons();
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (const auto entry = counter_registry.find("", reasons[i])) {
      to.class_drops[to_row][counter_registry.entries()[*entry].reason_index].add(
          from.class_drops[from_row][i].get());
    }
  }
}

void carry_counts(const SharedState& former, SharedState& next, const ChainMap& chain_map) {
  for (std::size_t queue = 0; queue < former.queue_count(); ++queue) {
    carry_queue(former.queue(queue), next.queue(queue));
  }
  for (std::size_t i = 0; i < former.scheduler_stats.threads.size(); ++i) {
    for (const auto counter : ThreadStats::kCounters)
      (next.scheduler_stats.threads[i].*counter)
          .add((former.scheduler_stats.threads[i].*counter).get());
  }
  next.reflex.take_over_from(former.reflex);
  next.scheduler_stats.most_lent.set(former.scheduler_stats.most_lent.get());
  const auto& names = former.chains.counter_registry().entries();
  const std::vector<std::uint64_t> totals = former.counter_totals();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::uint64_t total = totals[i];
    if (total == 0) continue;
    const auto number = chain_map.of_counter(names[i].function, names[i].name);
    if (number) next.core_context(0).stats.named[*number].add(total);
  }
  for (const CoreId core : core_ids(former.config.cores)) {
    const CoreStats& from = former.core_context(core).stats;
    CoreStats& to = next.core_context(core).stats;
    carry_core(from, to);
    carry_class(former, from, from.latencies.size() - 1, next, to, to.latencies.size() - 1);
    for (std::size_t old = 0; old < former.chains.size(); ++old) {
      const auto& chain = chain_map.of_chain(old);
      if (!chain) continue;
      for (const bool priority : {false, true}) {
        carry_class(former, from, CoreStats::latency_index(old, priority), next, to,
                    CoreStats::latency_index(chain->id, priority));
      }
    }
  }
}

}  // namespace

Inheritance succeed(SharedState& former, LogWriter& former_logs, SharedState& next,
                    LogWriter& next_logs) {
  CoreContext& core_context = former.core_context(0);
  const Context context(0, *core_context.io, core_context.stats.named.data(), core_context.log);
  const Nanos time = core_context.io->time_of_day();
  former.revoke_all_actions();
  former_logs.stop(time);
  const ChainMap chain_map(shapes_of(former.chains), next.chains);
  FlowImporter importer(next, next_logs, chain_map, ports_of(former));
  for (std::size_t shard = 0; shard < former.config.shards; ++shard) {
    const FlowTable& table = former.shard(shard).table;
    table.for_each([&](Flow& flow) {
      const FunctionSet taken =
          importer.adopt(flow, table.history_of(flow), flow.at(Flow::kStateOffset));
      Closing closing(context, static_cast<ShardId>(shard), flow, Ending::kShutdown, time);
      former.chains[flow.chain].close(closing, flow, taken);
      if (core_context.is_log_behind()) former_logs.drain();
    });
  }
  former_logs.drain();
  carry_counts(former, next, chain_map);
  return importer.tally();
}

}  // namespace flowshift
