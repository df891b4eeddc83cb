#include "workers/state/succession.h"

namespace flowshift {
namespace {

void carry_core(const CoreStats& from, CoreStats& to) {
  for (const auto counter :
       {&CoreStats::packets_out, &CoreStats::bytes_out, &CoreStats::dropped, &CoreStats::executed,
        &CoreStats::offloaded, &CoreStats::reordered, &CoreStats::input_reordered,
        &CoreStats::flows, &CoreStats::evicted, &CoreStats::busy_ns}) {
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

void carry_class(const Fabric& former, const CoreStats& from, std::size_t from_row,
                 const Fabric& next, CoreStats& to, std::size_t to_row) {
  to.latencies[to_row].merge(from.latencies[from_row]);
  const Catalogue& catalogue = next.chains.catalogue();
  const std::vector<std::string>& reasons = former.chains.catalogue().reasons();
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (const auto entry = catalogue.find("", reasons[i])) {
      to.class_drops[to_row][catalogue.entries()[*entry].reason_index].add(
          from.class_drops[from_row][i].get());
    }
  }
}

void carry_counts(const Fabric& former, Fabric& next, const Lineage& lineage) {
  for (std::size_t queue = 0; queue < former.queue_count(); ++queue) {
    carry_queue(former.queue(queue), next.queue(queue));
  }
  for (std::size_t i = 0; i < former.timesheet.threads.size(); ++i) {
    for (const auto counter : ThreadStats::kCounters)
      (next.timesheet.threads[i].*counter).add((former.timesheet.threads[i].*counter).get());
  }
  next.timesheet.most_lent.set(former.timesheet.most_lent.get());
  const auto& names = former.chains.catalogue().entries();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::uint64_t total = former.total_of(i);
    if (total == 0) continue;
    const auto number = lineage.of_counter(names[i].function, names[i].name);
    if (number) next.station(0).stats.named[*number].add(total);
  }
  for (const CoreId core : core_ids(former.config.cores)) {
    const CoreStats& from = former.station(core).stats;
    CoreStats& to = next.station(core).stats;
    carry_core(from, to);
    carry_class(former, from, from.latencies.size() - 1, next, to, to.latencies.size() - 1);
    for (std::size_t old = 0; old < former.chains.size(); ++old) {
      const auto& chain = lineage.of_chain(old);
      if (!chain) continue;
      for (const bool priority : {false, true}) {
        carry_class(former, from, CoreStats::latency_index(old, priority), next, to,
                    CoreStats::latency_index(chain->id, priority));
      }
    }
  }
}

}  // namespace

Inheritance succeed(Fabric& former, LogWriter& former_logs, Fabric& next, LogWriter& next_logs) {
  Station& station = former.station(0);
  const Context context(0, *station.io, station.stats.named.data(), station.log);
  const Nanos time = station.io->time_of_day();
  former_logs.stop(time);
  const Lineage lineage(shapes_of(former.chains), next.chains);
  Heir heir(next, next_logs, lineage, ports_of(former));
  for (std::size_t shard = 0; shard < former.config.shards; ++shard) {
    const FlowTable& table = former.shard(shard).table;
    table.for_each([&](Flow& flow) {
      const FunctionSet taken =
          heir.adopt(flow, table.history_of(flow), flow.at(Flow::kStateOffset));
      Closing closing(context, static_cast<ShardId>(shard), flow, Ending::kShutdown, time);
      former.chains[flow.chain].close(closing, flow, taken);
      if (station.is_log_behind()) former_logs.drain();
    });
  }
  former_logs.drain();
  carry_counts(former, next, lineage);
  return heir.tally();
}

}  // namespace flowshift
